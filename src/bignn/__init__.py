"""Exact, fast nearest-neighbour classification of big or scattered data."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from bignn import datasets as datasets
    from bignn import plot as plot
    from bignn import sites as sites
    from bignn import theory as theory
    from bignn.estimators.classifier import BigNNClassifier as BigNNClassifier
    from bignn.estimators.denoised import DenoisedBigNNClassifier as DenoisedBigNNClassifier
    from bignn.estimators.files import add_files as add_files
    from bignn.estimators.files import fit_files as fit_files
    from bignn.estimators.files import remove_rows as remove_rows
    from bignn.estimators.regressor import BigNNRegressor as BigNNRegressor
    from bignn.estimators.saving import load as load
    from bignn.stability import instability as instability

# Imported on first use, so that the command can print its help without waiting for Numba and scikit-learn.
_HOMES = {
    "BigNNClassifier": "estimators.classifier",
    "BigNNRegressor": "estimators.regressor",
    "DenoisedBigNNClassifier": "estimators.denoised",
    "add_files": "estimators.files",
    "datasets": "datasets",
    "fit_files": "estimators.files",
    "instability": "stability",
    "load": "estimators.saving",
    "plot": "plot",
    "remove_rows": "estimators.files",
    "sites": "sites",
    "theory": "theory",
}

__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return importlib.import_module("importlib.metadata").version("bignn")
    if name not in _HOMES:
        raise AttributeError(f"module 'bignn' has no attribute {name!r}")
    module = importlib.import_module(f"bignn.{_HOMES[name]}")
    return module if _HOMES[name] == name else getattr(module, name)


def __dir__() -> list[str]:
    return __all__
