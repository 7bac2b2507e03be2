"""Exact, fast nearest-neighbour classification of big or scattered data."""
