"""Exact nearest neighbours."""

from bignn.search.choice import ALGORITHMS, choose_plan
from bignn.search.distance import METRICS, Space, scramble, searchable
from bignn.search.frame import Queries
from bignn.search.index import Index, Layout, Plan, arrange

__all__ = [
    "ALGORITHMS",
    "METRICS",
    "Index",
    "Layout",
    "Plan",
    "Queries",
    "Space",
    "arrange",
    "choose_plan",
    "scramble",
    "searchable",
]
