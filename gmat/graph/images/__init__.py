"""Convolution and pooling of (rows, height, width, channels) tensors.

They are maps and products over tables of places, so a backend needs no code of its own for them.
"""
