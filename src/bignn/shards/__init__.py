"""Rows to shards, shards to packs, and the packs' answer for a batch of queries."""

from bignn.shards.ensemble import Ensemble, Recipe
from bignn.shards.pack import Pack
from bignn.shards.rows import Dataset, Rows, check_values
from bignn.shards.split import random_shards

__all__ = ["Dataset", "Ensemble", "Pack", "Recipe", "Rows", "check_values", "random_shards"]
