"""From a source to a PMML model and its report."""

import secrets
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from threadpoolctl import threadpool_limits

from knockon.core.errors import InputError
from knockon.core.progress import Progress, no_progress
from knockon.engine import Engine, ThreadEngine, open_engine
from knockon.learn.anomaly import refuse_events, train_anomaly
from knockon.learn.dataset import Dataset
from knockon.learn.document import Document
from knockon.learn.learner import Learner, Report
from knockon.learn.registry import check_training, load_learner
from knockon.learn.settings import Training
from knockon.learn.sources import read_tables
from knockon.reading import is_store
from knockon.sources.options import ReadOptions


@dataclass(frozen=True)
class Trained:
    pmml: bytes
    report: Report

    def save(self, path: str | Path) -> None:
        """In one step, since a running server may be watching the file."""
        draft = Path(f"{path}.{secrets.token_hex(4)}.tmp")
        try:
            draft.write_bytes(self.pmml)
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)


def train(
    source: Any,
    training: Training,
    read_options: ReadOptions | None = None,
    cluster: str | Engine | None = None,
    progress: Progress = no_progress,
) -> Trained:
    """Learn from a file, a store or a table or, when `training.federated`, from each site's own store."""
    name = check_training(training)
    # The engine already gives every core a partition, and the threads of BLAS would fight it for them.
    with open_engine(cluster) as engine, threadpool_limits(1, "blas"):
        if training.federated and isinstance(engine, ThreadEngine):
            raise InputError("federated learning needs the Dask cluster that joins the sites (--cluster)")
        try:
            document, report = _run(name, source, read_options, training, engine, progress)
        except InputError as error:
            if isinstance(source, str | Path) and str(source) not in str(error):
                raise InputError(f"{source}: {error}") from error
            raise
        if traffic := getattr(engine, "traffic", None):
            report |= {"bytes_to_workers": traffic.sent, "bytes_from_workers": traffic.received}
    return Trained(document.to_bytes(name), {"learner": name, **report})


def _run(
    name: str,
    source: Any,
    options: ReadOptions | None,
    training: Training,
    engine: Engine,
    progress: Progress,
) -> tuple[Document, Report]:
    if name == "forecast":
        from knockon.learn.forecast import train_forecast  # the other jobs need not load its kernels

        return train_forecast(source, options, training, engine, progress)
    if name == "anomaly":
        tables = read_tables(source, options, training, engine, sequential=True)
        if not training.federated and not is_store(source):
            refuse_events(tables, options or ReadOptions(), training)
        return train_anomaly(tables, training, progress)
    learner = load_learner(name)(training)
    tables = read_tables(source, options, training, engine, learner.sequential, learner.supervised)
    data = Dataset.load(
        tables, training, progress, supervised=learner.supervised, sequential=learner.sequential
    )
    return _train_learner(learner, data)


def _train_learner(learner: Learner[Any, Any], data: Dataset) -> tuple[Document, Report]:
    """Quality is that of a fit to the earlier rows. The model that is kept has seen the later ones too."""
    quality: Report = {}
    if periods := data.split(learner.training.holdout):
        earlier, later = periods
        totals = later.total(learner.assess, learner.fit(earlier))
        quality["held_out_rows"] = later.rows
        quality |= {f"held_out_{name}": float(total / later.rows) for name, total in totals.items()}
    model = learner.fit(data)
    document = Document.of(data.schema)
    learner.write(model, document)
    return document, {"rows": data.rows, "features": data.columns, **learner.describe(model), **quality}
