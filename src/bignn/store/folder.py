"""Reading a model folder, and changing it in one step.

A writer adds files under new names, renames a new manifest over the old one, and only then deletes what is
no longer listed. So the manifest always names a whole model, and readers need no lock.
"""

import os
import uuid
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, Self

import locket

from bignn.shards import Pack, Recipe
from bignn.store import manifest
from bignn.store.arrays import OWN_FILE, ModelError, new_name
from bignn.store.manifest import Model
from bignn.store.packs import entry_of, open_pack, reading, write_pack
from bignn.tables.options import printable
from bignn.threads import run, usable_threads

LOCK = ".bignn-lock"
Location = str | os.PathLike[str]


def read(path: Location) -> Model:
    """The model as it is now, with its packs mapped. Later writes to the folder do not change it."""
    folder = Path(path).absolute()
    text = manifest.fetch(folder)
    while True:
        try:
            return manifest.decode(folder, manifest.parse(folder, text))
        except ModelError:
            stale, text = text, manifest.fetch(folder)
            if text == stale:  # otherwise a writer may have deleted a pack in between
                raise


def verify(model: Model, threads: int) -> None:
    run(Pack.checked, model.ensemble.packs, threads)


def describe(path: Location, verify_packs: bool = False) -> dict[str, Any]:
    """Facts about a model folder, as plain data, from its manifest and the outline of each pack.

    With `verify_packs`, every byte is read and checked too. Damage raises `ModelError`.
    """
    model = read(path)
    if verify_packs:
        verify(model, usable_threads(None))
    ensemble, recipe = model.ensemble, model.ensemble.recipe
    return {
        "kind": model.kind,
        "format": manifest.VERSION,
        "revision": model.revision,
        "n_rows": len(ensemble),
        "n_features": ensemble.n_features,
        "next_id": model.next_id,
        "classes": None if model.classes is None else model.classes.tolist(),
        "class_totals": [int(total) if total % 1 == 0 else float(total) for total in model.class_totals],
        "metric": recipe.space.metric,
        "scaling": None if (recipe.space.scaling == 1).all() else recipe.space.scaling.tolist(),
        "random_state": recipe.space.seed,
        **asdict(recipe.rule),
        "n_shards": recipe.n_shards,
        "random_shards": recipe.random,
        "algorithm": max(ensemble.packs, key=len).layout.plan.algorithm,
        "columns": model.encoder.describe() if model.encoder else None,
        "roles": model.encoder.roles if model.encoder else {},
        "n_packs": len(ensemble.packs),
        "bytes": sum(pack.file.offsets()[-1] for pack in ensemble.packs),
        "verified": verify_packs,
    }


class Writer:
    """The right to change a folder, for a ``with`` block. Without a `commit`, the folder stays as it was."""

    def __init__(self, path: Location, updating: bool = False) -> None:
        self.folder = Path(path).resolve()
        if updating:
            manifest.fetch(self.folder)
        self.revision: str | None = None  # of the model that is there
        self._listed: set[str] = set()

    def __enter__(self) -> Self:
        self._inspect()
        self._created = not self.folder.exists()
        self._lock = locket.lock_file(str(self.folder / LOCK), timeout=0)
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            self._lock.acquire()
        except locket.LockError:
            raise ModelError(
                f"{printable(self.folder)} is being written. Try again when that ends."
            ) from None
        except OSError as error:
            raise self._failure(error) from error
        try:
            self._inspect()
            self._sweep()
        except BaseException:
            self._lock.release()
            raise
        return self

    def __exit__(self, _: Any, error: BaseException | None, __: Any) -> None:
        try:
            self._inspect()  # an interruption may have come on either side of the rename
            self._sweep()
            if self.revision is None:
                with suppress(OSError):
                    (self.folder / LOCK).unlink()
                    if self._created:
                        self.folder.rmdir()
        finally:
            self._lock.release()
        if isinstance(error, OSError):
            raise self._failure(error) from error

    def _failure(self, error: OSError) -> ModelError:
        return ModelError(f"{printable(self.folder)}: cannot write: {printable(error.strerror or error)}")

    def _inspect(self) -> None:
        """Note what is there, and refuse anything but a model, nothing, or what a killed writer left."""
        folder = self.folder
        with reading(folder):
            names = {path.name for path in folder.iterdir()} if folder.is_dir() else set()
        if manifest.NAME in names:
            try:
                body = manifest.parse(folder, manifest.fetch(folder))
                with reading(folder / manifest.NAME):
                    self.revision, self._listed = body["revision"], {entry["file"] for entry in body["packs"]}
            except ModelError as error:
                raise ModelError(
                    f"{error}. It was not replaced: choose another name, or delete it."
                ) from None
        elif folder.is_file() or not all(name == LOCK or OWN_FILE.fullmatch(name) for name in names):
            raise ModelError(f"{printable(folder)} exists and is not a model folder. Choose another name.")

    def _sweep(self) -> None:
        for path in self.folder.iterdir():
            if OWN_FILE.fullmatch(path.name) and path.name not in self._listed:
                path.unlink(missing_ok=True)

    def store(self, recipe: Recipe, pack: Pack) -> Pack:
        """Write a pack now, and give it back mapped from its file, so that its memory is free."""
        stored = open_pack(self.folder, entry_of(pack, write_pack(self.folder, pack)), recipe)
        return replace(stored, doubt=None)

    def commit(self, model: Model) -> Model:
        """Make this the folder's model, writing the packs that it lacks."""
        for pack in model.ensemble.packs:
            if not (pack.file and self._holds(pack)):
                written = write_pack(self.folder, pack)
                pack.file = pack.file or written  # the same rows keep their name in every folder
                (self.folder / written.name).replace(self.folder / pack.file.name)
        model = replace(model, revision=uuid.uuid4().hex)
        partial = self.folder / new_name("scratch")
        with partial.open("xb") as file:
            file.write(manifest.encode(model))
            file.flush()
            os.fsync(file.fileno())
        _flush(self.folder)
        partial.replace(self.folder / manifest.NAME)
        _flush(self.folder)
        if self._created:
            _flush(self.folder.parent)
        return model

    def _holds(self, pack: Pack) -> bool:
        path = self.folder / pack.file.name
        return path.is_file() and path.stat().st_size == pack.file.offsets()[-1]


def _flush(folder: Path) -> None:
    """Make the folder's names last through a power cut."""
    if os.name == "posix":
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
