from pathlib import Path
from typing import Any

import click

from knockon.cli._options import DURATION, FILE, cluster_option, format_option
from knockon.cli._progress import show_progress
from knockon.cli._source import source_options
from knockon.core.errors import InputError
from knockon.learn.settings import Training
from knockon.sources.options import ReadOptions

_DEFAULTS = Training()


@click.command()
@click.argument("learner")
@click.argument("source", required=False)
@click.option("--out", required=True, type=FILE, help="The PMML file to write.")
@click.option("--target", metavar="COLUMN", help="The class labels.")
@click.option(
    "--exclude", metavar="NAMES", multiple=True, help="Columns to leave out: names or globs, with commas."
)
@click.option("--event", metavar="KIND", help="forecast: the kind of event.")
@click.option("--within", type=DURATION, default="10m", help="forecast: how far ahead.")
@click.option(
    "--false-alarms",
    default=_DEFAULTS.false_alarms,
    help="anomaly: the share of normal samples that may alert.",
)
@click.option("-k", "--size", type=int, help="How many clusters, states, components or hidden units.")
@click.option(
    "--holdout", default=_DEFAULTS.holdout, help="The latest share of the rows, to measure quality on."
)
@click.option("--rounds", default=_DEFAULTS.rounds, help="The most rounds of one fit.")
@click.option("--seed", default=_DEFAULTS.seed, help="The same seed and data give the same model.")
@cluster_option
@click.option(
    "--federated", is_flag=True, help="With --cluster and no SOURCE: learn from each site's own store."
)
@source_options
@format_option
def command(
    source: str | None,
    out: Path,
    exclude: tuple[str, ...],
    cluster: str | None,
    read_options: ReadOptions,
    output_format: str,
    **settings: Any,
) -> None:
    """Learn a model from SOURCE, write it as PMML, and report its quality.

    \b
    LEARNER is a ready job:
      anomaly     what is normal for the hosts' samples
      forecast    the chance that --event comes on a host --within a time
    a classifier, which needs --target:
      logistic, svm, perceptron, neural
    or one that needs no labels:
      kmeans, dirichlet, mixture, pca, hmm
    """
    import pyarrow as pa

    from knockon.cli._output import print_rows
    from knockon.learn import check_training, train

    names = tuple(name.strip() for names in exclude for name in names.split(",") if name.strip())
    training = Training(exclude=names, **settings)
    check_training(training)
    if training.federated == (source is not None):
        raise InputError("give either a SOURCE, or --federated to learn from each site's own store")
    if not out.parent.is_dir():
        raise InputError(f"{out}: there is no folder {out.parent}")
    if source and out.resolve() == Path(source).resolve():
        raise InputError(f"{out}: the model would replace its own source")
    with show_progress() as progress:
        trained = train(source, training, read_options, cluster, progress)
    trained.save(out)
    if output_format == "table":
        lines = [
            {
                "what": name.replace("_", " "),
                "value": f"{value:.4g}" if isinstance(value, float) else str(value),
            }
            for name, value in trained.report.items()
        ]
        print_rows(pa.Table.from_pylist(lines), output_format)
    else:
        print_rows(pa.Table.from_pylist([trained.report]), output_format)
