"""The model folder, and rows on their way into one. docs/model-folder.md describes the format."""

from bignn.store.arrays import ModelError
from bignn.store.folder import Writer, describe, read
from bignn.store.manifest import Model

__all__ = ["Model", "ModelError", "Writer", "describe", "read"]
