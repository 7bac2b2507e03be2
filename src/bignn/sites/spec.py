"""What sites agree on before they fit: an encoding, a scaling and k."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from bignn.estimators import inputs, parameters
from bignn.estimators.classifier import BigNNClassifier
from bignn.estimators.files import fit_files
from bignn.search import METRICS
from bignn.shards.rows import LARGEST
from bignn.sites import records
from bignn.sites.casting import check_votes_on_classes
from bignn.sites.records import PathLike, among, list_of, number, optional, require, whole
from bignn.tables import Encoder, ReadOptions, Source
from bignn.tables.encoder import is_matched_by_name
from bignn.tables.sources import Paths
from bignn.tables.writing import appearing
from bignn.voting import WEIGHTS

VERSION = 1

_FIELDS: dict[str, records.Check] = {
    "n_neighbors": whole(1),
    "mean_rows": optional(number(1, 2**40)),
    "weights": among(WEIGHTS),
    "metric": among(METRICS),
    "scaling": list_of(number(0, LARGEST)),
    "classes": records.is_class_list,
    "class_weights": optional(list_of(records.CLASS_WEIGHT)),
    "encoder": optional(lambda value: type(value) is dict),
}


@dataclass(frozen=True)
class Spec:
    """A model's settings without its rows. Sites that fit from one spec measure distance alike.

    Attributes
    ----------
    n_neighbors : int
        The k of a site of `mean_rows` rows.
    mean_rows : float or None
        The sites' mean size. A site of n rows uses k·n/`mean_rows` neighbours, so that a row counts the
        same wherever it lies. If it is None, every site uses k.
    weights, metric : str
    scaling : list of float
        The weight of each feature.
    classes : list
    class_weights : list of float or None
    encoder : Encoder or None
        How tables become features, if the model was fitted on one.

    Examples
    --------
    >>> pilot = BigNNClassifier(2, scaling=[0.5]).fit([[0], [1], [9]], ["low", "low", "high"])
    >>> spec = Spec.of(pilot, mean_rows=3)
    >>> site = spec.fit([[x] for x in range(6)], ["low"] * 3 + ["high"] * 3)
    >>> site.n_neighbors_, site.scaling_.tolist()
    (4, [0.5])
    """

    n_neighbors: int
    mean_rows: float | None
    weights: str
    metric: str
    scaling: list[float]
    classes: list[Any]
    class_weights: list[float] | None
    encoder: Encoder | None

    @classmethod
    def of(
        cls, model: BigNNClassifier, n_neighbors: int | None = None, mean_rows: float | None = None
    ) -> "Spec":
        """Take the settings of a fitted classifier.

        Parameters
        ----------
        model : BigNNClassifier
        n_neighbors : int, optional
            By default, as many rows as the model consults in all its shards.
        mean_rows : float, optional
            The mean number of rows of the sites. An estimate will do.

        Returns
        -------
        Spec
        """
        check_votes_on_classes(model)
        recipe, encoder = model._ensemble.recipe, model._encoder
        if n_neighbors is None:
            n_neighbors = recipe.rule.n_neighbors * (1 if recipe.pooled else recipe.n_shards)
        mean_rows = None if mean_rows is None else float(mean_rows)
        require(_FIELDS["mean_rows"](mean_rows), f"mean_rows must be a number from 1 up, not {mean_rows}")
        if encoder:
            roles = {role: name for role, name in encoder.roles.items() if role not in ("group", "shard")}
            encoder = replace(encoder, roles=roles, shard_labels=None)
        return cls(
            parameters.count("n_neighbors", n_neighbors),
            mean_rows,
            recipe.rule.weights,
            recipe.space.metric,
            recipe.space.scaling.tolist(),
            model.classes_.tolist(),
            None if recipe.rule.class_weights is None else list(recipe.rule.class_weights),
            encoder,
        )

    def record(self) -> dict[str, Any]:
        """The spec as its file has it."""
        return vars(self) | {"encoder": self.encoder and self.encoder.to_dict()}

    def save(self, path: PathLike) -> None:
        """Write the spec as JSON, in a file that appears only when it is complete."""
        with appearing(path) as partial:
            partial.write_bytes(records.written("spec", VERSION, self.record()))

    @classmethod
    def load(cls, path: PathLike) -> "Spec":
        """Read a spec, raising ValueError if it makes no sense."""
        with records.reading(path, "a spec"), Path(path).open("rb") as file:
            record = records.parsed(file.read(records.LONGEST_RECORD + 1), "spec", VERSION, _FIELDS)
            encoder = None if record["encoder"] is None else Encoder.from_dict(record["encoder"])
            record["encoder"] = encoder
            spec = cls(**record)
            require(
                len(spec.class_weights or spec.classes) == len(spec.classes), "its class weights do not fit"
            )
            require(not encoder or encoder.n_features == len(spec.scaling), "its scaling does not fit")
        return spec

    def estimator(self, n_rows: int, **others: Any) -> BigNNClassifier:
        """The unfitted classifier for a site of `n_rows` rows, with any other parameters."""
        k = round(self.n_neighbors * n_rows / self.mean_rows) if self.mean_rows else self.n_neighbors
        return BigNNClassifier(
            max(1, min(k, n_rows)),
            weights=self.weights,
            metric=self.metric,
            scaling=np.array(self.scaling, np.float64),
            class_weight=dict(zip(self.classes, self.class_weights, strict=True))
            if self.class_weights
            else None,
            **others,
        )

    def fit(
        self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None, **others: Any
    ) -> BigNNClassifier:
        """Fit a site's classifier on rows in memory.

        Parameters
        ----------
        X : array-like or data frame of shape (n_rows, n_features)
        y, sample_weight : array-like of shape (n_rows,)
        **others
            Parameters of `BigNNClassifier` that the spec leaves open, such as `n_jobs`.

        Returns
        -------
        BigNNClassifier
        """
        rows = inputs.query_matrix(X, self.encoder, len(self.scaling), max(self.scaling), "the spec")
        weights = inputs.sample_weights(sample_weight, len(rows))
        n_rows = len(rows) if weights is None else int(np.count_nonzero(weights))
        model = self.estimator(n_rows, **others).fit(rows, y, weights)
        model._hold(model._ensemble, model.classes_, None, self.encoder)
        return model

    def fit_files(
        self,
        paths: Paths,
        out: PathLike,
        client: Any = None,
        *,
        label: str | None = None,
        id: str | None = None,
        weight_column: str | None = None,
        options: ReadOptions | None = None,
        memory: int | str | None = None,
        **others: Any,
    ) -> BigNNClassifier:
        """Stream a site's tables into a model folder.

        The arguments are those of `bignn.fit_files` and `fit`. The label and the weights are by default in
        the columns that the spec names, and columns that it does not use are ignored.
        """
        encoder = self.encoder or Encoder.of_matrix(len(self.scaling))
        require(label or "label" in encoder.roles, "the spec does not name the label's column: give --label")
        options = (options or ReadOptions()).completed_by(encoder.spelling)
        source = Source(paths, options)
        head = source.parts[0].head()
        given = {"label": label, "id": id, "weight": weight_column}
        encoder = encoder.with_roles({role: name for role, name in given.items() if name is not None}, head)
        names = encoder.names_in(head)
        if not is_matched_by_name(head, list(names), encoder.named):
            columns = tuple(
                replace(each, name=names[each.name]) for each in encoder.columns if each.name in names
            )
            roles = {role: names.get(name, name) for role, name in encoder.roles.items()}
            encoder = replace(encoder, columns=columns, roles=roles, named=head.named)
            names = encoder.names_in(head)

        # The site's own survey of its columns is told what the spec knows, lest it doubt any.
        used = {names.get(column.name, column.name): column for column in encoder.used}
        roles = {
            role: names.get(name, name)
            for role, name in encoder.roles.items()
            if role != "id" or name in names
        }
        order = next((column.date_order for column in used.values() if column.date_order), None)
        return fit_files(
            paths,
            roles["label"],
            out,
            self.estimator(sum(part.count() for part in source.parts), **others),
            client,
            id=roles.get("id"),
            weight_column=roles.get("weight"),
            drop=[name for name in head.table.column_names if name not in [*used, *roles.values()]],
            keep=used,
            categorical=[name for name, column in used.items() if column.kind == "category"],
            options=replace(options, date_order=options.date_order or order),
            memory=memory,
            encoder=encoder,
        )
