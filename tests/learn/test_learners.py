import itertools

import numpy as np
import pyarrow as pa
import pytest
from scipy.optimize import approx_fprime
from scipy.special import log_softmax
from scipy.stats import norm, zscore
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import adjusted_rand_score
from sklearn.svm import LinearSVC

from knockon.engine import ThreadEngine
from knockon.learn import Training
from knockon.learn.learners.hmm import _forward_backward
from knockon.learn.learners.neural import NeuralNet
from knockon.learn.rows import Rows
from tests.learn.fleets import CLASSIFIERS, CLUSTERERS, LEARNERS, modes, results, trained_on

VARYING = ["cpu", "load <1m>", "net", "disk"]


def scaled(table):
    return zscore(np.column_stack([table[name].to_numpy() for name in VARYING]))


@pytest.mark.parametrize("learner", CLASSIFIERS)
def test_a_classifier_learns_text_labels_despite_gaps_units_and_a_constant_column(learner):
    trained, fresh = trained_on(modes(missing=0.05), learner), modes(seed=1, missing=0.05)
    assert np.mean(results(trained, fresh)["mode"] == fresh["mode"].to_numpy()) > 0.97
    assert trained.report["held_out_accuracy"] > 0.97
    assert trained.report["held_out_rows"] == pytest.approx(360, abs=4)


@pytest.mark.parametrize("learner", [*CLUSTERERS, "hmm"])
def test_the_three_modes_are_found_unasked_and_gaps_make_no_cluster_of_their_own(learner):
    trained, fresh = trained_on(modes(missing=0.05), learner), modes(seed=1, missing=0.05)
    found = results(trained, fresh)["state" if learner == "hmm" else "cluster"]
    assert len(set(found)) == 3
    assert adjusted_rand_score(fresh["mode"].to_pylist(), found) > 0.95


@pytest.mark.parametrize(("learner", "size"), [("kmeans", 5), ("mixture", 2), ("dirichlet", 2)])
def test_a_size_that_is_asked_for_is_kept(learner, size):
    assert trained_on(modes(), learner, size=size).report["clusters"] == size


def test_the_order_of_the_columns_does_not_change_the_clusters():
    table = modes(200, spread=6)
    first, second = (trained_on(table.select(names), "kmeans") for names in (VARYING, VARYING[::-1]))
    assert first.report == pytest.approx(second.report)


def test_a_dirichlet_process_sees_one_cluster_where_there_is_one():
    table = pa.table({name: np.random.default_rng(seed).normal(size=2000) for seed, name in enumerate("abc")})
    assert set(results(trained_on(table, "dirichlet"), table)["cluster"]) == {1}


@pytest.mark.parametrize("classes", [2, 3])
def test_logistic_regression_gives_the_probabilities_that_scikit_learn_gives(classes):
    table = modes(spread=5)
    labels = np.unique(table["mode"].to_numpy(), return_inverse=True)[1] % classes
    table = table.drop_columns("mode").append_column("mode", pa.array(labels))
    expected = LogisticRegression(tol=1e-9).fit(scaled(table), labels).predict_proba(scaled(table))
    found = results(trained_on(table, "logistic"), table)
    np.testing.assert_allclose(found["probability(1)"], expected[:, 1], atol=3e-3)
    assert set(found["mode"]) == set(range(classes))


def test_the_svm_draws_the_borders_that_liblinear_draws():
    table = modes(spread=5)
    expected = LinearSVC(tol=1e-8).fit(scaled(table), table["mode"].to_pylist()).predict(scaled(table))
    assert np.mean(results(trained_on(table, "svm"), table)["mode"] == expected) > 0.995


def test_pca_gives_the_components_that_scikit_learn_gives():
    table = modes()
    expected = PCA(2).fit_transform(scaled(table))
    found = results(trained_on(table, "pca", size=2), table)
    np.testing.assert_allclose(np.abs([found["pc1"], found["pc2"]]), np.abs(expected.T), atol=1e-4)
    residual = (scaled(table) ** 2).sum(axis=1) - (expected**2).sum(axis=1)
    np.testing.assert_allclose(found["residual"], residual, atol=1e-4)


def test_the_neural_net_learns_what_no_plane_divides():
    a, b = np.random.default_rng(0).normal(size=(2, 1500))
    table = pa.table({"a": a, "b": b, "mode": a * b > 0})
    assert trained_on(table, "neural").report["held_out_accuracy"] > 0.95
    assert trained_on(table, "logistic").report["held_out_accuracy"] < 0.7


def test_back_propagation_gives_the_slope_of_a_plain_tanh_net():
    random = np.random.default_rng(0)
    x, y = random.normal(size=(50, 3)) * np.geomspace(0.01, 30, 50)[:, None], random.integers(2, size=50)

    def loss(weights):
        hidden, output = weights[:16].reshape(4, 4), weights[16:].reshape(2, 5)
        scores = np.tanh(x @ hidden[:, :-1].T + hidden[:, -1]) @ output[:, :-1].T + output[:, -1]
        return -log_softmax(scores, axis=1)[range(50), y].sum()

    weights = random.normal(size=26)
    found = NeuralNet(Training(size=4)).loss_gradient(
        Rows(x.astype(np.float32), y=y), weights.astype(np.float32)
    )
    assert found.loss == pytest.approx(loss(weights), rel=1e-6)
    np.testing.assert_allclose(found.gradient, approx_fprime(weights, loss), atol=1e-3)


def test_the_hmm_uses_a_hosts_past_to_tell_modes_that_one_row_cannot():
    table, fresh = modes(6000, spread=3), modes(seed=1, spread=3)
    truth = fresh["mode"].to_pylist()
    with_past = adjusted_rand_score(truth, results(trained_on(table, "hmm", size=3), fresh)["state"])
    without = adjusted_rand_score(truth, results(trained_on(table, "mixture", size=3), fresh)["cluster"])
    assert with_past > without + 0.1


def test_forward_backward_agrees_with_trying_every_path():
    random = np.random.default_rng(0)
    initial, *transitions = random.dirichlet(np.ones(3), 4)
    densities = norm.logpdf(random.normal(size=(6, 3)))
    starts = np.array([True, False, False, False, True, False])
    shares, moves = np.zeros((6, 3)), np.zeros((3, 3))
    for path in itertools.product(range(3), repeat=6):
        steps = [(path[row - 1], path[row]) for row in np.flatnonzero(~starts)]
        chance = np.exp(densities[range(6), path].sum()) * initial[path[0]] * initial[path[4]]
        chance *= np.prod([transitions[before][after] for before, after in steps])
        shares[range(6), path] += chance
        np.add.at(moves, tuple(np.transpose(steps)), chance)
    total = shares[0].sum()
    found = _forward_backward(densities, starts, initial, np.array(transitions))
    for value, expected in zip(found, [shares / total, moves / total, np.log(total)], strict=True):
        np.testing.assert_allclose(value, expected)


@pytest.mark.parametrize("learner", CLASSIFIERS)
def test_a_file_sorted_by_class_with_no_times_is_learnt_and_judged_fairly(learner):
    table = modes(300).drop_columns(["time", "host"]).sort_by("mode")
    assert trained_on(table, learner).report["held_out_accuracy"] > 0.95


def test_a_label_typed_in_capitals_is_the_same_class_and_a_row_with_none_is_skipped():
    table = modes(300)
    labels = table["mode"].to_pylist()
    typed = [None] * 10 + [label.upper() for label in labels[10:30]] + labels[30:]
    trained = trained_on(table.drop_columns("mode").append_column("mode", pa.array(typed)), "logistic")
    assert trained.report["rows"] == 290
    assert set(results(trained, table)["mode"]) == set(labels)


@pytest.mark.parametrize("learner", LEARNERS)
def test_the_same_seed_gives_the_same_file(learner):
    first, second = (trained_on(modes(300), learner, seed=7, holdout=0).pmml for _ in range(2))
    assert first == second


@pytest.mark.parametrize("learner", LEARNERS)
def test_three_rows_are_enough_not_to_fail(learner):
    table = pa.table({"cpu": [1.0, None, 5.0], "net": [2.0, float("inf"), 0.0], "mode": ["a", "a", "b"]})
    assert results(trained_on(table, learner), table.take([0, 2]))


@pytest.mark.parametrize(("learner", "result"), [("kmeans", "distance"), ("logistic", "probability(idle)")])
def test_warming_up_on_a_sample_ends_at_the_same_model_on_any_number_of_cores(learner, result):
    table, fresh = modes(70_000, spread=2), modes(seed=1)
    one, three = (trained_on(table, learner, ThreadEngine(cores), holdout=0) for cores in (1, 3))
    np.testing.assert_allclose(results(one, fresh)[result], results(three, fresh)[result], atol=1e-4)
