"""One learner, in one process, on a cluster and across sites."""

import functools
import os
import pickle
from dataclasses import replace

import cloudpickle
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet
import pytest

from knockon.core.errors import InputError
from knockon.core.events import Event
from knockon.engine import open_engine
from knockon.learn import Training
from knockon.learn.anomaly.normal import NormalBehaviour
from knockon.learn.dataset import _drawn, _period
from knockon.learn.forecast import reading
from knockon.learn.gaussians import Gaussians, Mixture
from knockon.learn.initial_clusters import _Cells, _Splitting
from knockon.learn.lbfgs import LbfgsState
from knockon.learn.learners.dirichlet import DirichletProcess
from knockon.learn.learners.hmm import HiddenMarkov, MarkovModel
from knockon.learn.learners.kmeans import Centres, KMeans
from knockon.learn.learners.perceptron import Mix
from knockon.learn.registry import load_learner
from knockon.learn.rows import Rows
from knockon.learn.site_privacy import MIN_GROUP_ROWS, MIN_SITE_ROWS, shareable
from knockon.store import Store
from tests.learn.fleets import CLASSIFIERS, START_S, modes, results, times, trained_on
from tests.learn.forecast.fleets import failing_disks, random_inputs

EXACT = ["kmeans", "dirichlet", "mixture", "pca", "hmm", "logistic", "svm", "anomaly"]


def samples(rows, seed=0):
    """A store holds numbers only, so the labels are numbers too."""
    table = modes(rows, seed, spread=2.5, missing=0.02)
    labels = np.unique(table["mode"].to_numpy(), return_inverse=True)[1].astype(float)
    return table.drop_columns("mode").append_column("mode", pa.array(labels))


def noise(rows, columns=3):
    values = np.random.default_rng(rows).uniform(size=(columns, rows))
    keys = {"time": times(np.arange(rows) * 60), "host": [f"web{rows}"] * rows}
    return pa.table(keys | {f"m{number}": column for number, column in enumerate(values)})


def stored(path, table):
    Store(path, create=True).append_samples(table)
    return str(path)


def two_sites(table):
    at_first = pc.equal(table["host"], "web0")
    return table.filter(at_first), table.filter(pc.invert(at_first))


class Sites:
    """Stands for a cluster's sites in this process. All that would travel is pickled."""

    def __init__(self, values):
        self.values = values

    def sites(self):
        return self

    def __len__(self):
        return len(self.values)

    def map(self, function, *args):
        function, args = sent((function, args))
        return Sites([function(value, *args) for value in self.values])

    def stream(self, function, *args):
        return map(sent, self.map(function, *args).values)

    def reduce(self, function, merge, *args):
        return functools.reduce(merge, self.stream(function, *args))


def sent(value):
    return pickle.loads(cloudpickle.dumps(value))


def federate(sources, learner, **settings):
    """Each site has a store or, which is quicker to make, a table."""
    return trained_on(None, learner, Sites(sources), federated=True, **settings)


@pytest.fixture
def federate_on_dask(cluster, tmp_path_factory):
    """Trains with each of the cluster's workers standing for one site."""
    with open_engine(cluster) as engine:

        def train_at(tables, learner, **settings):
            for worker, table in zip(engine.workers(), tables, strict=True):
                path = stored(tmp_path_factory.mktemp("site"), table)
                engine.client.run(
                    lambda path: os.environ.update(KNOCKON_SITE_STORE=path), path, workers=[worker]
                )
            return trained_on(None, learner, cluster, federated=True, **settings)

        yield train_at
        engine.client.run(lambda: os.environ.pop("KNOCKON_SITE_STORE", None))


@pytest.fixture(scope="module")
def sites(tmp_path_factory):
    return [stored(tmp_path_factory.mktemp("site"), table) for table in two_sites(samples(2000))]


def assert_same_results(first, second, table):
    found = results(second, table)
    for name, expected in results(first, table).items():
        if expected.dtype.kind == "f":
            np.testing.assert_allclose(found[name], expected, rtol=1e-3, atol=1e-3)
        else:
            assert list(found[name]) == list(expected)


@pytest.mark.parametrize("learner", EXACT)
def test_sites_that_keep_their_rows_learn_the_model_of_the_pooled_rows(sites, learner):
    pooled = trained_on(samples(2000), learner, target="mode", holdout=0)
    assert_same_results(pooled, federate(sites, learner, target="mode", holdout=0), samples(100, seed=1))


@pytest.mark.parametrize("learner", sorted(set(CLASSIFIERS) - set(EXACT)))
def test_the_other_learners_come_within_a_hundredth_of_pooled_accuracy(sites, learner):
    fresh, settings = samples(4000, seed=1), {"holdout": 0, "rounds": 25}
    pooled, federated = (
        np.mean(results(trained, fresh)["mode"] == fresh["mode"].to_numpy())
        for trained in (trained_on(samples(2000), learner, **settings), federate(sites, learner, **settings))
    )
    assert federated == pytest.approx(pooled, abs=0.01)


def test_a_target_of_text_is_left_out_by_a_learner_that_needs_no_labels():
    trained = federate(two_sites(modes(800)), "pca", target="mode", holdout=0)
    assert (trained.report["rows"], trained.report["features"]) == (800, 4)


def test_sites_learn_the_pooled_forecast(tmp_path):
    sites = [failing_disks(tmp_path / str(host), days=3, hosts=[host]) for host in (0, 1)]
    settings = {"event": "disk_fail", "holdout": 0, "rounds": 35}
    pooled = trained_on(failing_disks(tmp_path / "all", days=3, hosts=[0, 1]), "forecast", **settings)
    assert_same_results(pooled, federate(sites, "forecast", **settings), random_inputs(pooled))


def test_a_site_does_not_show_the_samples_before_its_few_late_failures(tmp_path):
    def report(late_failures):
        site = Store(tmp_path / str(late_failures), create=True)
        events = [Event(START_S + 600.0 * step, "db1", "ping") for step in range(200)]
        steps = [*range(10), *range(180, 180 + late_failures)]
        site.append_events(events + [Event(START_S + 600.0 * step + 9, "db1", "fail") for step in steps])
        return federate([site, site], "forecast", event="fail", rounds=5).report

    assert "held_out_average_precision" not in report(4)
    assert "held_out_average_precision" in report(5)


def test_what_leaves_the_sites_does_not_grow_with_their_rows(federate_on_dask):
    trained = federate_on_dask(two_sites(samples(2000)), "pca")
    assert_same_results(trained_on(samples(2000), "pca"), trained, samples(100, seed=1))
    few, many = trained.report, federate_on_dask(two_sites(samples(40_000)), "pca").report
    assert many["rows"] == 20 * few["rows"]
    assert many["bytes_from_workers"] < 1.01 * few["bytes_from_workers"]
    assert many["bytes_from_workers"] < samples(40_000).nbytes / 20


@pytest.mark.limit("least rows at a federated site")
@pytest.mark.parametrize(("columns", "least"), [(3, 100), (40, 200)])
def test_a_site_with_too_few_rows_to_hide_them_takes_no_part(tmp_path, caplog, columns, least):
    enough, small = noise(least, columns), noise(least - 1, columns)
    trained = federate([enough, small], "pca", holdout=0)
    assert trained.pmml == trained_on(enough, "pca", holdout=0).pmml
    assert "1 of 2 sites have too few rows" in caplog.text
    with pytest.raises(InputError, match="no site has enough rows"):
        federate([small, Store(tmp_path / "empty", create=True)], "pca")


@pytest.mark.limit("how far a value lies from the median at a federated site")
@pytest.mark.parametrize("learner", ["pca", "anomaly", "kmeans"])
def test_how_far_a_few_outliers_lie_never_leaves_their_site(learner):
    def learnt_with(far, count):
        m0 = noise(300)["m0"].to_numpy().copy()
        m0[:count] = far
        odd = noise(300).set_column(2, "m0", pa.array(m0))
        return federate([odd, noise(200)], learner, holdout=0).pmml

    assert learnt_with(50, 4) == learnt_with(7e8, 4)
    assert learnt_with(50, 5) != learnt_with(7e8, 5)


def with_total(table, wrong_at=()):
    """`total` is the sum of two columns, but for some rows."""
    total = table["m0"].to_numpy() + table["m1"].to_numpy()
    total[list(wrong_at)] += 0.3
    return table.append_column("total", pa.array(total))


def test_the_products_that_a_site_sends_do_not_show_the_one_row_that_breaks_a_relation():
    def shown(table):
        x = np.column_stack([table[name] for name in ("m0", "m1", "m2", "total")])
        return np.array([-1, -1, 0, 1]) @ (x.T @ x) / 0.3

    table = with_total(noise(300), wrong_at=[7])
    np.testing.assert_allclose(shown(table), [table[name][7].as_py() for name in table.column_names[2:]])
    assert shareable(table)["time"].to_pylist() == np.delete(table["time"].to_pylist(), 7).tolist()
    np.testing.assert_allclose(shown(shareable(table)), 0, atol=1e-9)


def test_one_of_several_odd_rows_is_not_shown_by_holding_it_out():
    def held_out(wrong_at):
        table = with_total(noise(1000), wrong_at).drop_columns(["time", "host"])
        return len(_period(at_a_site(np.column_stack(table.columns)), 700, MIN_SITE_ROWS, late=True))

    assert held_out([*range(10), 999]) == 0
    assert held_out([*range(10), *range(990, 1000)]) == 300


def test_a_site_takes_part_in_a_sample_that_one_of_its_rows_would_stand_out_of():
    def drawn(wrong_at):
        table = with_total(noise(1000), wrong_at).drop_columns(["time", "host"])
        return _drawn(at_a_site(np.column_stack(table.columns)), 0.3).order.tolist()

    assert drawn([0, *range(990, 1000)]) == list(range(1, 300))
    assert drawn([*range(10), 999]) == list(range(1000))  # else the rest would show the last


def test_a_column_with_few_real_values_stays_at_its_site_also_in_a_forecast(tmp_path):
    site = failing_disks(tmp_path, days=3, hosts=[0])
    secret = pa.array([7.0] * 99 + [1e200] * 101)
    site.append_samples(noise(200).append_column("secret", secret))
    found = reading.fleet_counts(reading._read_site(str(tmp_path), None, "disk_fail"))
    assert set(found.attributes) == {"heat", "cpu", "m0", "m1", "m2"}


def test_a_site_does_not_show_its_few_latest_rows_by_holding_them_out(sites):
    ended_early = samples(4000, seed=5).filter(pc.field("host") == "web1").slice(0, 320)
    report = federate([sites[0], ended_early], "pca").report
    # The latest 30% of 820 rows begin at minute 287, past which that site has only 33.
    assert report["held_out_rows"] == pytest.approx(500 - 287, abs=1)


@pytest.mark.parametrize("columns", [[], ["time", "host"]])
def test_a_cluster_learns_what_one_process_learns(cluster, tmp_path, columns):
    pyarrow.parquet.write_table(samples(1000).drop_columns(columns), file := tmp_path / "rows.parquet")
    here, there = (trained_on(file, "logistic", engine, rounds=3) for engine in (None, cluster))
    assert_same_results(here, there, samples(100, seed=1))
    assert there.report["held_out_log_loss"] == pytest.approx(here.report["held_out_log_loss"], rel=1e-3)


def test_federated_learning_needs_a_cluster():
    with pytest.raises(InputError, match="--cluster"):
        trained_on(None, "pca", federated=True)


def at_a_site(x, y=None, seen=None):
    rows = len(x)
    order, host = np.arange(rows), np.zeros(rows, np.int64)
    return Rows(x.astype(np.float32), seen, y, host, order, order / rows, MIN_GROUP_ROWS)


@pytest.mark.limit("least rows of a cluster, class or kind of event at a federated site")
@pytest.mark.parametrize("learner", ["cells", "kmeans", "mixture", "hmm"])
def test_a_cluster_of_four_is_neither_sent_nor_left_to_be_found_by_subtraction(learner):
    centres = np.array([[0.0, 0], [9, 9], [30, 30], [-30, -30]])
    x = np.repeat(centres, [60, 60, 4, 5], axis=0) + np.random.default_rng(0).normal(size=(129, 2))
    seen = np.ones(x.shape, bool)
    seen[1:60, 1] = False  # and one row of the first cluster is alone in having a column
    rows, even, training = at_a_site(x * seen, seen=seen), np.full(4, 1 / 4), Training()
    sent = {
        "cells": lambda: _Splitting(training, 4, "ab").summarise(rows, _Cells(centres, None, 0)),
        "kmeans": lambda: KMeans(training).summarise(rows, Centres(centres, even)),
        "mixture": lambda: DirichletProcess(training).summarise(
            rows, Mixture(np.log(even), Gaussians.of(centres, np.ones((4, 2))), 0)
        )[0],
        "hmm": lambda: (
            HiddenMarkov(training)
            .summarise(rows, MarkovModel(even, np.tile(even, (4, 1)), centres, np.ones((4, 2))))
            .moments
        ),
    }[learner]()
    np.testing.assert_allclose(sent.seen, [[60, 0], [64, 65], [0, 0], [5, 5]], atol=1e-3)
    assert not sent.sums[sent.seen == 0].any() and not sent.squares[sent.seen == 0].any()
    np.testing.assert_allclose(sent.sums.sum(axis=0), rows.x.sum(axis=0), rtol=1e-5)


@pytest.mark.parametrize("learner", ["svm", "logistic", "perceptron"])
def test_the_one_row_that_a_classifier_gets_wrong_is_not_what_the_site_sends(learner):
    y = np.arange(100, dtype=np.int32) % 2
    x = np.random.default_rng(0).normal(size=(100, 4))
    x[:, 0] = 6 * y - 3
    x[7, 0] = -3
    weights, fitter = np.array([[50.0, 0, 0, 0, 0]]), load_learner(learner)(Training())

    def shows_the_row(rows):
        if learner == "perceptron":
            both = np.vstack([-weights, weights])
            change = fitter.summarise(rows, Mix(both, both, both)).weights[1] / 100 - weights[0]
        else:
            change = fitter.summarise(rows, LbfgsState(weights)).gradient[0]
        return change[-1] != 0 and np.allclose(change[:-1] / change[-1], x[7], atol=0.05)

    assert shows_the_row(replace(at_a_site(x, y), least_group=0))
    assert not shows_the_row(at_a_site(x, y))


@pytest.mark.limit("least rows of a cluster, class or kind of event at a federated site")
@pytest.mark.parametrize("label", [7.0, None])
def test_a_class_of_four_stays_at_its_site_and_so_does_its_label(sites, label):
    def learnt_with(count):
        odd = samples(408, seed=5).slice(400, count).drop_columns("mode")
        odd = odd.append_column("mode", pa.array([label] * count, "f8"))
        site = pa.concat_tables([samples(400, seed=5), odd])
        return federate([sites[0], site], "logistic", holdout=0).pmml

    assert learnt_with(0) == learnt_with(4) != learnt_with(5)


def test_a_class_with_one_late_row_is_not_shown_by_holding_it_out():
    y = np.zeros(1000, np.int32)
    y[[*range(10), 999]] = 1
    assert len(_period(at_a_site(np.zeros((1000, 1)), y), 700, MIN_SITE_ROWS, late=True)) == 0
    y[990:] = 1
    assert len(_period(at_a_site(np.zeros((1000, 1)), y), 700, MIN_SITE_ROWS, late=True)) == 300


def test_the_range_that_a_site_sends_covers_its_extremes_and_is_none_of_them():
    rows = at_a_site(np.random.default_rng(0).normal(size=(200, 3)))
    sent = NormalBehaviour(Training()).summarise(rows, None)
    assert (sent.low < rows.x.min(axis=0)).all() and (sent.high > rows.x.max(axis=0)).all()


@pytest.mark.limit("least rows of a cluster, class or kind of event at a federated site")
def test_a_rare_kind_of_event_stays_at_its_site(tmp_path):
    events = [("web0", "ping"), ("web1", "ping")] * 100 + [("web0", "secret"), ("web1", "fire")] * 4
    events += [("web0", "login")] * 5
    lines = (f"{1_800_000_000 + 60 * minute},{host},{kind}" for minute, (host, kind) in enumerate(events))
    (file := tmp_path / "events.csv").write_text("\n".join(["time,host,event", *lines]))
    found = reading.fleet_counts(reading._read_site(str(file), None, "fire"))
    assert (found.hosts, found.kinds) == (1, {"ping": 100, "login": 5})
