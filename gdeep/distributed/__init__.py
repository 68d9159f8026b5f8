"""Ranks and their collectives. The only package that imports mpi4py, and only under a launcher."""

from gdeep.distributed.collectives import World
from gdeep.distributed.job import join_launcher, world

__all__ = ["World", "join_launcher", "world"]
