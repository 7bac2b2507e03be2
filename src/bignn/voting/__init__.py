"""Neighbours make a shard's report, reports merge into a tally, and a tally gives the answer."""

from bignn.voting.neighbours import Neighbours
from bignn.voting.panel import VOTES, WEIGHTS, Needs, Panel, Report, Rule
from bignn.voting.tallies import Tally, level, tally_class

__all__ = [
    "VOTES",
    "WEIGHTS",
    "Needs",
    "Neighbours",
    "Panel",
    "Report",
    "Rule",
    "Tally",
    "level",
    "tally_class",
]
