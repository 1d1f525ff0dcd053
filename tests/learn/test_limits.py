"""The largest models are learnt and can be scored, and larger ones are refused."""

import numpy as np
import pyarrow as pa
import pytest

from knockon.core.errors import InputError
from tests.learn.fleets import results, trained_on


def groups(count, columns, rows_each=4):
    """Groups that lie far apart. `mode` is the group."""
    random, group = np.random.default_rng(0), np.arange(count * rows_each) % count
    x = random.normal(size=(columns, count))[:, group] + 0.01 * random.normal(size=(columns, len(group)))
    return pa.table({f"m{number}": values for number, values in enumerate(x)} | {"mode": group})


def learnt(table, learner, **settings):
    return trained_on(table, learner, target="mode", holdout=0, **settings)


@pytest.mark.heavy
@pytest.mark.limit("features of a trained model", "classes of a target")
def test_100_classes_are_told_apart_by_2000_columns():
    table = groups(100, 2000)
    assert list(results(learnt(table, "logistic"), table[:100])["mode"]) == list(range(100))
    with pytest.raises(InputError, match="2,001 columns are past the limit of 2,000: exclude some"):
        learnt(groups(2, 2001), "logistic")
    with pytest.raises(InputError, match="more than 100 values"):
        learnt(groups(101, 3), "logistic")


@pytest.mark.heavy
@pytest.mark.limit("attributes of an `anomaly` model")
def test_a_spike_in_one_of_250_attributes_is_named():
    x = np.random.default_rng(0).normal(size=(251, 2000))
    table = pa.table({f"m{number}": values for number, values in enumerate(x)})
    spiked = table[:80].set_column(7, "m7", pa.array(x[7, :80] + 100 * (np.arange(80) == 79)))
    assert results(trained_on(table, "anomaly", exclude=("m0",)), spiked)["anomaly_causes"][79] == "m7"
    with pytest.raises(InputError, match="251 attributes are past the limit of 250: exclude some"):
        trained_on(table, "anomaly")


@pytest.mark.heavy
@pytest.mark.limit("clusters, states, components or hidden units")
@pytest.mark.parametrize(
    ("learner", "columns", "counted"),
    [
        ("kmeans", 2000, "clusters"),
        ("mixture", 20, "clusters"),
        ("hmm", 20, "states"),
        ("pca", 300, "components"),
        ("neural", 20, "hidden_units"),
    ],
)
def test_a_size_is_at_most_256(learner, columns, counted):
    table = groups(100 if learner == "neural" else 300, columns, rows_each=10)
    trained = learnt(table, learner, size=256)
    assert trained.report[counted] == 256
    assert results(trained, table[:5])
    with pytest.raises(InputError, match="size must be from 1 to 256"):
        learnt(table, learner, size=257)


@pytest.mark.heavy
@pytest.mark.limit("size times columns, for `pca`, `mixture` and `dirichlet`")
@pytest.mark.parametrize(
    ("learner", "size", "counted"), [("pca", None, "components"), ("mixture", 150, "clusters")]
)
def test_a_model_of_300_000_weights_can_be_scored(learner, size, counted):
    table = groups(300, 2000)
    trained = learnt(table, learner, size=size)
    assert trained.report[counted] == 150
    assert results(trained, table[:5])
    with pytest.raises(InputError, match="limit of 300,000 weights: give a size up to 150"):
        learnt(table, learner, size=151)
