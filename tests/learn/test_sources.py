"""One learner, in one process, on a cluster and across sites."""

import os

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet
import pytest

from knockon.core.errors import InputError
from knockon.engine import open_engine
from knockon.learn.sources import MIN_SITE_ROWS
from knockon.store import Store
from tests.learn.fleets import CLASSIFIERS, modes, results, trained_on
from tests.learn.forecast.fleets import failing_disks, random_inputs

EXACT = ["kmeans", "dirichlet", "mixture", "pca", "hmm", "logistic", "svm", "anomaly"]


def samples(rows, seed=0):
    """A store holds numbers only, so the labels are numbers too."""
    table = modes(rows, seed, spread=2.5, missing=0.02)
    labels = np.unique(table["mode"].to_numpy(), return_inverse=True)[1].astype(float)
    return table.drop_columns("mode").append_column("mode", pa.array(labels))


def stored(path, table):
    store = Store(path, create=True)
    store.append_samples(table)
    return store


def two_sites(folder, table):
    at_first = pc.equal(table["host"], "web0")
    return stored(folder / "a", table.filter(at_first)), stored(
        folder / "b", table.filter(pc.invert(at_first))
    )


@pytest.fixture
def federate(cluster):
    """Trains with each of the cluster's workers standing for one site."""
    with open_engine(cluster) as engine:

        def train_at(stores, learner, **settings):
            for worker, store in zip(engine.workers(), stores, strict=True):
                engine.client.run(
                    lambda path: os.environ.update(KNOCKON_SITE_STORE=path),
                    str(store.location),
                    workers=[worker],
                )
            return trained_on(None, learner, cluster, federated=True, **settings)

        yield train_at
        engine.client.run(lambda: os.environ.pop("KNOCKON_SITE_STORE", None))


@pytest.fixture(scope="module")
def sites(tmp_path_factory):
    return two_sites(tmp_path_factory.mktemp("sites"), samples(2000))


def assert_same_results(first, second, table):
    found = results(second, table)
    for name, expected in results(first, table).items():
        if expected.dtype.kind == "f":
            np.testing.assert_allclose(found[name], expected, rtol=1e-3, atol=1e-3)
        else:
            assert list(found[name]) == list(expected)


@pytest.mark.parametrize("learner", EXACT)
def test_sites_that_keep_their_rows_learn_the_model_of_the_pooled_rows(federate, sites, learner):
    pooled = trained_on(samples(2000), learner, target="mode", holdout=0)
    assert_same_results(pooled, federate(sites, learner, target="mode", holdout=0), samples(100, seed=1))


@pytest.mark.parametrize("learner", sorted(set(CLASSIFIERS) - set(EXACT)))
def test_the_other_learners_come_within_a_hundredth_of_pooled_accuracy(federate, sites, learner):
    fresh, settings = samples(4000, seed=1), {"holdout": 0, "rounds": 25}
    pooled, federated = (
        np.mean(results(trained, fresh)["mode"] == fresh["mode"].to_numpy())
        for trained in (trained_on(samples(2000), learner, **settings), federate(sites, learner, **settings))
    )
    assert federated == pytest.approx(pooled, abs=0.01)


def test_sites_learn_the_pooled_forecast(federate, tmp_path):
    sites = [failing_disks(tmp_path / str(host), days=3, hosts=[host]) for host in (0, 1)]
    settings = {"event": "disk_fail", "holdout": 0, "rounds": 35}
    pooled = trained_on(failing_disks(tmp_path / "all", days=3, hosts=[0, 1]), "forecast", **settings)
    assert_same_results(pooled, federate(sites, "forecast", **settings), random_inputs(pooled))


def test_what_leaves_the_sites_does_not_grow_with_their_rows(federate, sites, tmp_path):
    few, many = federate(sites, "pca").report, federate(two_sites(tmp_path, samples(40_000)), "pca").report
    assert many["rows"] == 20 * few["rows"]
    assert many["bytes_from_workers"] < 1.01 * few["bytes_from_workers"]
    assert many["bytes_from_workers"] < samples(40_000).nbytes / 20


def test_a_site_with_too_few_rows_to_hide_them_takes_no_part(federate, sites, tmp_path, caplog):
    small = stored(tmp_path / "small", samples(MIN_SITE_ROWS - 1, seed=5))
    trained = federate([sites[0], small], "pca", holdout=0)
    assert trained.pmml == trained_on(sites[0], "pca", holdout=0).pmml
    assert "1 of 2 sites have too few rows" in caplog.text
    with pytest.raises(InputError, match="no site has enough rows"):
        federate([small, Store(tmp_path / "empty", create=True)], "pca")


def test_a_site_does_not_show_its_few_latest_rows_by_holding_them_out(federate, sites, tmp_path):
    ended_early = stored(tmp_path, samples(4000, seed=5).filter(pc.field("host") == "web1").slice(0, 320))
    report = federate([sites[0], ended_early], "pca").report
    # The latest 30% of 820 rows begin at minute 287, past which that site has only 33.
    assert report["held_out_rows"] == pytest.approx(500 - 287, abs=1)


@pytest.mark.parametrize("columns", [[], ["time", "host"]])
def test_a_cluster_learns_what_one_process_learns(cluster, tmp_path, columns):
    pyarrow.parquet.write_table(samples(1000).drop_columns(columns), file := tmp_path / "rows.parquet")
    here, there = trained_on(file, "logistic"), trained_on(file, "logistic", cluster)
    assert_same_results(here, there, samples(100, seed=1))
    assert there.report["held_out_log_loss"] == pytest.approx(here.report["held_out_log_loss"], rel=1e-3)


def test_federated_learning_needs_a_cluster():
    with pytest.raises(InputError, match="--cluster"):
        trained_on(None, "pca", federated=True)
