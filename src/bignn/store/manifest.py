"""The manifest: all of a model but its rows, as one JSON file whose first line checks the rest."""

import json
import re
import zlib
from dataclasses import asdict, dataclass, field
from fractions import Fraction
from pathlib import Path
from typing import Any

import numpy as np

from bignn.search import METRICS, Space
from bignn.shards import Ensemble, Recipe
from bignn.shards.rows import LARGEST, MOST_COLUMNS
from bignn.store.arrays import ModelError, need
from bignn.store.packs import entry_of, open_pack, reading
from bignn.store.values import from_json, to_json, whole
from bignn.tables import Encoder
from bignn.tables.options import printable
from bignn.voting import VOTES, WEIGHTS, Rule

NAME, FORMAT, VERSION = "manifest.json", "bignn model", 1
MOST_BYTES = 2**26
_OPENING = f'{{"format": "{FORMAT}", '


@dataclass(frozen=True)
class Model:
    """What a folder holds."""

    kind: str  # the estimator's class
    parameters: dict[str, Any]
    attributes: dict[str, Any]  # the fitted ones that nothing else here implies
    ensemble: Ensemble
    encoder: Encoder | None
    classes: np.ndarray | None
    shard_labels: np.ndarray | None
    next_id: int
    class_totals: np.ndarray  # exact, for each class or for none
    revision: str = field(default="")  # differs after each write


def encode(model: Model) -> bytes:
    """The manifest of a model whose packs all have files."""
    recipe = model.ensemble.recipe
    body = {
        "revision": model.revision,
        "kind": model.kind,
        "parameters": {name: to_json(value) for name, value in model.parameters.items()},
        "attributes": {name: to_json(value) for name, value in model.attributes.items()},
        "space": {name: to_json(value) for name, value in vars(recipe.space).items()},
        "rule": {name: to_json(value) for name, value in asdict(recipe.rule).items()},
        "n_shards": int(recipe.n_shards),
        "random": bool(recipe.random),
        "classes": to_json(model.classes),
        "class_totals": to_json(model.class_totals.tolist()),
        "shard_labels": to_json(model.shard_labels),
        "next_id": int(model.next_id),
        "encoder": model.encoder and model.encoder.to_dict(),
        "packs": [entry_of(pack, pack.file) for pack in model.ensemble.packs],
    }
    lines = (f'"{name}": {json.dumps(value, allow_nan=False)}' for name, value in body.items())
    rest = (",\n".join(lines) + "}\n").encode()
    if len(rest) + 100 > MOST_BYTES:
        raise ModelError(f"the manifest would pass its limit of {MOST_BYTES:,} bytes: use larger packs")
    return f'{_OPENING}"version": {VERSION}, "crc32": {zlib.crc32(rest)},\n'.encode() + rest


def fetch(folder: Path) -> bytes:
    path = folder / NAME
    if not path.is_file():
        cause = f"it has no {NAME}" if folder.is_dir() else "there is no folder of that name"
        raise ModelError(f"{printable(folder)} is not a model folder: {cause}")
    with reading(path), path.open("rb") as file:
        size = path.stat().st_size
        need(size <= MOST_BYTES, f"it is past the limit of {MOST_BYTES:,} bytes")
        return file.read()


def parse(folder: Path, text: bytes) -> dict[str, Any]:
    with reading(folder / NAME):
        body = json.loads(text)
        if not isinstance(body, dict) or body.get("format") != FORMAT:
            raise ModelError(f"{printable(folder)} is not a model folder: its {NAME} is not bignn's")
        if whole(body["version"], 1) > VERSION:
            raise ModelError(
                f"{printable(folder)} is in format {body['version']}, which is newer than this bignn's"
                f" ({VERSION}). Upgrade bignn."
            )
        need(zlib.crc32(text.partition(b"\n")[2]) == body["crc32"], "its checksum is wrong")
        need(re.fullmatch("[0-9a-f]{32}", body["revision"]), "its revision is wrong")
    return body


def decode(folder: Path, body: dict[str, Any]) -> Model:
    """Check a parsed manifest, and map its packs."""
    with reading(folder / NAME):
        classes, shard_labels = _labels(body["classes"]), _labels(body["shard_labels"])
        recipe = _recipe(body, 0 if classes is None else len(classes))
        need(shard_labels is None or len(shard_labels) == recipe.n_shards, "the shards' labels do not fit")
        totals = from_json(body["class_totals"])
        exact = all(type(total) in (int, Fraction) and 0 <= total < 1e300 for total in totals)
        need(exact and len(totals) in (0, recipe.n_classes), "the classes' totals do not fit")
        encoder = None if body["encoder"] is None else Encoder.from_dict(body["encoder"])
        need(not encoder or encoder.n_features == len(recipe.space.scaling), "the encoder does not fit")
        next_id = whole(body["next_id"])
        packs = [open_pack(folder, entry, recipe, next_id) for entry in body["packs"]]
        need(0 < len(packs) == len({pack.file.name for pack in packs}), "it lists no pack, or one twice")
        need(len({pack.held.names is None for pack in packs}) == 1, "only some packs have names")
        need(all(re.fullmatch(r"[a-z]\w*_", name) for name in body["attributes"]), "an attribute is misnamed")
        need(body["kind"].isidentifier(), "the estimator is misnamed")
        return Model(
            body["kind"],
            _fields(body["parameters"]),
            _fields(body["attributes"]),
            Ensemble(recipe, packs),
            encoder,
            classes,
            shard_labels,
            next_id,
            np.array(totals, object),
            body["revision"],
        )


def _fields(stored: dict[str, Any]) -> dict[str, Any]:
    return {name: from_json(value) for name, value in stored.items()}


def _labels(stored: Any) -> np.ndarray | None:
    labels = from_json(stored)
    if labels is not None:
        need(labels.ndim == 1 and len(labels) and (labels[1:] > labels[:-1]).all(), "labels are out of order")
    return labels


def _recipe(body: dict[str, Any], n_classes: int) -> Recipe:
    space, rule = Space(**_fields(body["space"])), _fields(body["rule"])
    scaling = space.scaling
    need(scaling.dtype == np.float64 and scaling.ndim == 1, "the scaling is no list of numbers")
    need(
        0 < len(scaling) <= MOST_COLUMNS and ((scaling >= 0) & (scaling <= LARGEST)).all(),
        "a scaling is wrong",
    )
    whole(space.seed, 0, 2**64 - 1)
    whole(rule["n_neighbors"], 1)
    if rule["n_selected"] is not None:
        whole(rule["n_selected"], 1)
    need(
        space.metric in METRICS and rule["vote"] in VOTES and rule["weights"] in WEIGHTS, "a rule is unknown"
    )
    need(0 <= rule["early_stop"] < 1, "early_stop is out of range")
    if (weights := rule["class_weights"]) is not None:
        rule["class_weights"] = weights = tuple(map(float, weights))
        need(
            len(weights) == n_classes and all(0 < each < np.inf for each in weights),
            "a class weight is wrong",
        )
    return Recipe(space, Rule(**rule), n_classes, whole(body["n_shards"], 1, 2**24), bool(body["random"]))
