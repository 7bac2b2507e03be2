"""Fitting and predicting on a Dask cluster. Nothing else imports Dask."""

try:
    import distributed as _  # noqa: F401
except ImportError as error:
    raise ImportError("A cluster needs Dask: pip install 'bignn[cluster]'") from error

from bignn.cluster.connecting import connect
from bignn.cluster.jobs import ClusterError
from bignn.cluster.work import Cluster

__all__ = ["Cluster", "ClusterError", "connect"]
