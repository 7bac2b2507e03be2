"""Drawing rows from a fitted classifier, relabelling them, and choosing how many are enough."""

from bignn.estimators.denoising.sizing import least_size
from bignn.estimators.denoising.subsamples import Subsamples
from bignn.estimators.denoising.teacher import Teacher

__all__ = ["Subsamples", "Teacher", "least_size"]
