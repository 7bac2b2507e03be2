"""Commands for sites that cannot share rows."""

from pathlib import Path
from typing import Annotated

import bignn
from bignn.cli.describing import report_spec, report_votes
from bignn.cli.flags import Folder, Json, Model, Proba, Source, Table, argument, flag
from bignn.cli.outputs import check_apart, write_tables
from bignn.cli.printing import counted, tell


def spec(
    folder: Folder,
    out: Annotated[Path, flag(None, "SPEC", "The JSON file to write.", "--out", "-o")],
    n_neighbors: Annotated[
        int | None,
        flag(None, "K", "The k of a site of mean size. By default the model's.", "--n-neighbors", "-k"),
    ] = None,
    mean_rows: Annotated[
        float | None, flag(None, "N", "The sites' mean size, so that each takes k in proportion to its rows.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Write a model's encoding, scaling and k, without its rows, for 'fit --like'.

    \b
    Examples:
      bignn spec pilot -o spec.json --mean-rows 5000
      bignn fit north.csv --like spec.json -o north
    """
    from bignn.estimators.saving import open_model

    check_apart(out, [folder])
    made = bignn.sites.Spec.of(open_model(folder, None, None, False)[0], n_neighbors, mean_rows)
    made.save(out)
    report_spec(made, as_json)
    tell(f"Wrote {out}. It holds no rows, but shows the columns' names, means, scaling and categories.")


def vote(
    folder: Folder,
    model: Model,
    source: Source,
    out: Annotated[Path, flag(None, "VOTES", "The vote file to write.", "--out", "-o")],
    shares: Annotated[
        bool, flag(None, None, "Also reveal class shares, for the soft vote.", "--shares")
    ] = False,
    distances: Annotated[
        int,
        flag(
            None,
            "K",
            "Also reveal the distances and classes of each query's K nearest rows, for the exact pooled vote."
            " Whoever chooses the queries can then work out those rows.",
        ),
    ] = 0,
    name: Annotated[
        str | None, flag(None, "NAME", "The site's name. No name is counted twice.", "--name")
    ] = None,
    as_json: Json = False,
) -> None:
    """Answer the common queries at one site, in a small file for 'combine'.

    By default the file holds a class for each query, and the site's class counts.

    \b
    Examples:
      bignn vote north queries.csv -o north.votes
      bignn vote north queries.csv -o north.votes --distances 25
    """
    from bignn.tables.writing import appearing

    check_apart(out, [folder, *source.files])
    with appearing(out) as partial:  # so that a name that cannot be written is refused before the work
        votes = bignn.sites.vote(model, source, shares=shares, distances=distances, name=name)
        votes.save(partial)
    report_votes(votes, as_json)
    tell(f"Wrote {out}.")


def combine(
    files: Annotated[list[Path], argument("VOTES", "One vote file from each site.")],
    out: Table = None,
    vote: Annotated[
        str, flag(None, "RULE", "majority, soft or pooled. By default the last that all the files allow.")
    ] = "auto",
    n_neighbors: Annotated[
        int | None,
        flag(None, "K", "The pooled vote's k. By default as many as were sent.", "--n-neighbors", "-k"),
    ] = None,
    proba: Proba = False,
    allow_unlike: Annotated[
        bool, flag(None, None, "Vote even if the sites' classes differ enough to bias it.", "--allow-unlike")
    ] = False,
) -> None:
    """Turn the sites' vote files into predictions, in the order of the queries.

    \b
    Examples:
      bignn combine north.votes south.votes west.votes -o predictions.csv
      bignn combine *.votes --vote pooled -k 15 --proba
    """
    from bignn.streaming import result_table

    check_apart(out, files)
    council = bignn.sites.Council(files, vote, n_neighbors, allow_unlike)
    table = result_table(council.classes, council.answer("probabilities" if proba else "predictions"))
    sizes = council.class_counts.sum(axis=1)
    k = f" with k = {council.n_neighbors:,}" * (council.vote == "pooled")
    tell(f"The {council.vote} vote{k} of {counted(len(sizes), 'site')} and {counted(sizes.sum(), 'row')}.")
    if council.vote == "majority" and len(sizes) > 1 and 2 * sizes.max() > sizes.sum():
        tell(
            f"{council.titles[sizes.argmax()]} stands for over half the rows, so it decides alone. The others"
            " count too if every site votes with --shares."
        )
    write_tables(out, [table])
