"""Layers, losses, and the model that is made of layers."""
