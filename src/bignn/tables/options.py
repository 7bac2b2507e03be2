"""What a user can say about a table, and the error that asks them to."""

import codecs
from dataclasses import dataclass, replace

CODECS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd"}
SPELLING = ("decimal", "thousands", "date_order", "missing")


class TableError(ValueError):
    """A table cannot be read or written. The message gives the place, the cause and the way out."""


def printable(value: object) -> str:
    """A path or name as a terminal may safely show it."""
    return str(value) if str(value).isprintable() else repr(str(value))


@dataclass(frozen=True)
class ReadOptions:
    """How files are spelled. Each field is the flag of the same name; None means "find out".

    Parameters
    ----------
    delimiter : str, optional
        One character, or ``"tab"`` or ``"space"``.
    header_line : int, optional
        The line that holds the column names, counted from 1; 0 if there is none.
    data_line : int, optional
        The line on which the data starts.
    footer_rows : int, optional
        How many rows to leave out at the end of each text file.
    encoding : str
        The text encoding.
    decimal : {".", ","}, optional
        The decimal mark.
    thousands : str, optional
        The mark between groups of three digits.
    date_order : {"dmy", "mdy"}, optional
        How to read 01/02/2024.
    missing : tuple of str
        Further words that stand for a missing value.
    """

    delimiter: str | None = None
    header_line: int | None = None
    data_line: int | None = None
    footer_rows: int | None = None
    encoding: str = "utf-8"
    decimal: str | None = None
    thousands: str | None = None
    date_order: str | None = None
    missing: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        spelled = {"tab": "\t", "\\t": "\t", "space": " "}
        object.__setattr__(self, "delimiter", spelled.get(self.delimiter or "", self.delimiter))
        object.__setattr__(self, "thousands", spelled.get(self.thousands or "", self.thousands))
        object.__setattr__(self, "missing", _words(self.missing))
        if self.delimiter is not None and (len(self.delimiter) != 1 or self.delimiter in '"\r\n'):
            raise TableError(f"--delimiter takes one character, 'tab' or 'space', not {self.delimiter!r}")
        for flag, value, allowed in [
            ("--decimal", self.decimal, (".", ",")),
            ("--thousands", self.thousands, (".", ",", " ", "'")),
            ("--date-order", self.date_order, ("dmy", "mdy")),
        ]:
            if value is not None and value not in allowed:
                raise TableError(f"{flag} takes {' or '.join(map(repr, allowed))}, not {value!r}")
        if self.thousands is not None and self.thousands == self.decimal:
            raise TableError("--decimal and --thousands must differ")
        if min(self.header_line or 0, self.footer_rows or 0) < 0:
            raise TableError("--header-line and --footer-rows cannot be negative")
        if self.data_line is not None and self.data_line <= (self.header_line or 0):
            raise TableError("--data-line counts from 1, and must come after --header-line")
        try:
            codecs.lookup(self.encoding)
        except LookupError:
            raise TableError(f"--encoding {self.encoding!r} is not a known text encoding") from None

    def spelling(self) -> "ReadOptions":
        """Only how cells are spelled, which is what a model remembers."""
        kept = ReadOptions(**{name: getattr(self, name) for name in SPELLING})
        return replace(kept, decimal=None) if kept.decimal == "." and not kept.thousands else kept

    def completed_by(self, training: "ReadOptions") -> "ReadOptions":
        """These options, with the training table's spelling of cells wherever they leave it open."""
        marks = self if self.decimal or self.thousands else training
        return replace(
            self,
            decimal=marks.decimal,
            thousands=marks.thousands or (training.thousands if marks.decimal == training.decimal else None),
            date_order=self.date_order or training.date_order,
            missing=tuple(dict.fromkeys(training.missing + self.missing)),
        )


@dataclass(frozen=True)
class Roles:
    """Which columns are not plain features. Each is given by its name, or as ``"first"`` or ``"last"``.

    Parameters
    ----------
    label : str, optional
        What is to be predicted.
    id : str, optional
        Carried to the output as it is.
    group, shard, weight : str, optional
        Each row's group, shard and weight.
    drop : tuple of str
        Left out.
    keep : tuple of str
        Features even though they look like row numbers.
    categorical : tuple of str
        Categories even though they look like numbers or dates. For the label: each spelling is a class.
    task : {"classification", "regression"}
        Whether the label is a class or a number.
    """

    label: str | None = None
    id: str | None = None
    group: str | None = None
    shard: str | None = None
    weight: str | None = None
    drop: tuple[str, ...] = ()
    keep: tuple[str, ...] = ()
    categorical: tuple[str, ...] = ()
    task: str = "classification"

    def __post_init__(self) -> None:
        for name in ("drop", "keep", "categorical"):
            object.__setattr__(self, name, _words(getattr(self, name)))
        if self.task not in ("classification", "regression"):
            raise TableError(f"--task takes 'classification' or 'regression', not {self.task!r}")


def _words(given: str | tuple[str, ...] | None) -> tuple[str, ...]:
    return (given,) if isinstance(given, str) else tuple(given or ())
