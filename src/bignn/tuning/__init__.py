"""Choosing the parameters that the user left open."""

from bignn.tuning.request import REGRESSION_SCORINGS, SCORINGS, Choice, Request
from bignn.tuning.tuner import choose

__all__ = ["REGRESSION_SCORINGS", "SCORINGS", "Choice", "Request", "choose"]
