"""Drawing rows from a fitted classifier, relabelling them, and choosing how many are enough."""

from bignn.estimators.denoising.sizing import least_student, student_of_size
from bignn.estimators.denoising.teacher import Teacher

__all__ = ["Teacher", "least_student", "student_of_size"]
