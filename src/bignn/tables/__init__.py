"""Files and data frames to numeric batches, and result tables back to files."""

from bignn.tables.batches import Batch, is_frame
from bignn.tables.encoder import ROLES, Encoded, Encoder
from bignn.tables.learning import learn_encoder
from bignn.tables.options import ReadOptions, Roles, TableError
from bignn.tables.sources import Part, Source
from bignn.tables.writing import TableWriter

__all__ = [
    "ROLES",
    "Batch",
    "Encoded",
    "Encoder",
    "Part",
    "ReadOptions",
    "Roles",
    "Source",
    "TableError",
    "TableWriter",
    "is_frame",
    "learn_encoder",
]
