"""Our models, as JPMML-Evaluator scores them."""

import re

import jpmml_evaluator
import numpy as np
import pyarrow as pa
import pytest
from jpmml_evaluator.py4j import Py4JBackend

from knockon.core.errors import InputError
from knockon.learn import Trained
from testbed.support import program
from tests.learn.fleets import LEARNERS, modes, results, trained_on
from tests.learn.forecast.fleets import failing_disks, random_inputs


@pytest.fixture(scope="module", autouse=True)
def java_in_its_own_process():
    program("java")
    Py4JBackend.createGateway()
    yield
    Py4JBackend.destroyGateway()


def assert_jpmml_agrees(trained, table):
    evaluator = jpmml_evaluator.make_evaluator(trained.pmml, backend="py4j")
    inputs = table.select([field.getName() for field in evaluator.getInputFields()])
    theirs = evaluator.evaluateAll(inputs.to_pandas(), parallelism=1)
    assert "errors" not in theirs, theirs["errors"].dropna().iloc[0]
    for name, ours in results(trained, inputs).items():
        expected = theirs[name]
        if ours.dtype.kind == "f":
            np.testing.assert_allclose(ours, expected.to_numpy(float), rtol=1e-7, atol=1e-9)
        else:
            assert list(ours) == [None if value != value else value for value in expected]


def with_gaps_and_spikes():
    return pa.concat_tables([modes(60, seed=1, missing=0.1), modes(20, seed=2, spread=1e4)])


@pytest.mark.parametrize("learner", sorted(set(LEARNERS) - {"hmm"}))
def test_jpmml_scores_a_model_as_we_do_with_gaps_and_spikes(learner):
    assert_jpmml_agrees(trained_on(modes(400, spread=2), learner, holdout=0), with_gaps_and_spikes())


@pytest.mark.parametrize("learner", ["logistic", "svm", "neural"])
def test_jpmml_agrees_on_two_numbered_classes(learner):
    table = modes(300, spread=2)
    table = table.append_column("fault", pa.array((table["mode"].to_numpy() == "idle").astype(int)))
    assert_jpmml_agrees(trained_on(table, learner, target="fault", holdout=0), with_gaps_and_spikes())


def test_jpmml_agrees_on_a_single_cluster():
    assert_jpmml_agrees(trained_on(modes(300), "dirichlet", size=1), with_gaps_and_spikes())


def test_jpmml_agrees_on_a_forecast(tmp_path):
    trained = trained_on(failing_disks(tmp_path / "store", days=3), "forecast", event="disk_fail", holdout=0)
    assert_jpmml_agrees(trained, random_inputs(trained))


def test_jpmml_agrees_on_an_anomaly_model_but_for_the_lags_that_it_lacks():
    pmml = trained_on(modes(400), "anomaly").pmml
    without_lags, count = re.subn(rb'<Lag field="(.*?)" .*?/>', rb'<FieldRef field="\1"/>', pmml)
    assert count
    assert_jpmml_agrees(Trained(without_lags, {}), with_gaps_and_spikes())


def test_a_column_named_as_a_result_is_refused_by_name():
    with pytest.raises(InputError, match="its own field 'distance': rename or exclude"):
        trained_on(modes(100).rename_columns({"cpu": "distance"}), "kmeans")


def test_a_name_that_xml_cannot_hold_is_refused():
    with pytest.raises(InputError, match="control characters"):
        trained_on(modes(100).rename_columns({"cpu": "c\x1bpu"}), "pca")
