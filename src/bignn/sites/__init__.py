"""Classification by sites that cannot share rows: each one votes, and the votes are combined."""

from bignn.sites.casting import vote
from bignn.sites.council import Council, combine
from bignn.sites.likeness import UnlikeSitesError
from bignn.sites.spec import Spec
from bignn.sites.votes import Votes

__all__ = ["Council", "Spec", "UnlikeSitesError", "Votes", "combine", "vote"]
