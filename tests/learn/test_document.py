"""Our models, as JPMML-Evaluator scores them."""

import re

import pyarrow as pa
import pytest

from knockon import load_model
from knockon.core.errors import InputError
from knockon.learn import Trained
from testbed.jpmml import shared_jpmml
from tests.learn.fleets import LEARNERS, modes, trained_on
from tests.learn.forecast.fleets import failing_disks, random_inputs


@pytest.fixture
def assert_jpmml_agrees(tmp_path):
    def check(trained, table):
        trained.save(path := tmp_path / "model.pmml")
        model = load_model(path)
        inputs = table.select([field.name for field in model.inputs])
        theirs = shared_jpmml().score(path, inputs.to_pylist())
        for ours, expected in zip(model.predict_batch(inputs).to_pylist(), theirs, strict=True):
            assert ours.pop("error") is None
            assert ours == {
                name: pytest.approx(value, rel=1e-7, abs=1e-9) if isinstance(value, float) else value
                for name, value in expected.items()
            }

    return check


def with_gaps_and_spikes():
    return pa.concat_tables([modes(60, seed=1, missing=0.1), modes(20, seed=2, spread=1e4)])


@pytest.mark.parametrize("learner", sorted(set(LEARNERS) - {"hmm"}))
def test_jpmml_scores_a_model_as_we_do_with_gaps_and_spikes(assert_jpmml_agrees, learner):
    assert_jpmml_agrees(trained_on(modes(400, spread=2), learner, holdout=0), with_gaps_and_spikes())


@pytest.mark.parametrize("learner", ["logistic", "svm", "neural"])
def test_jpmml_agrees_on_two_numbered_classes(assert_jpmml_agrees, learner):
    table = modes(300, spread=2)
    table = table.append_column("fault", pa.array((table["mode"].to_numpy() == "idle").astype(int)))
    assert_jpmml_agrees(trained_on(table, learner, target="fault", holdout=0), with_gaps_and_spikes())


def test_jpmml_agrees_on_a_single_cluster(assert_jpmml_agrees):
    assert_jpmml_agrees(trained_on(modes(300), "dirichlet", size=1), with_gaps_and_spikes())


def test_jpmml_agrees_on_a_forecast(assert_jpmml_agrees, tmp_path):
    trained = trained_on(failing_disks(tmp_path / "store", days=3), "forecast", event="disk_fail", holdout=0)
    assert_jpmml_agrees(trained, random_inputs(trained))


def test_jpmml_agrees_on_an_anomaly_model_but_for_the_lags_that_it_lacks(assert_jpmml_agrees):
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
