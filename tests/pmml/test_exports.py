"""Models trained and exported now, with settings that the corpus lacks, against their own predictions."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn import (
    calibration,
    cluster,
    compose,
    decomposition,
    discriminant_analysis,
    dummy,
    ensemble,
    impute,
    linear_model,
    multiclass,
    multioutput,
    naive_bayes,
    neighbors,
    neural_network,
    preprocessing,
    svm,
    tree,
)
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.pipeline import make_pipeline
from sklearn2pmml.decoration import CategoricalDomain, ContinuousDomain
from sklearn2pmml.feature_extraction.text import Splitter
from sklearn2pmml.pipeline import PMMLPipeline
from sklearn2pmml.preprocessing import CutTransformer, ExpressionTransformer
from xgboost import XGBClassifier, XGBRegressor

from knockon import load_model
from testbed.jpmml import shared_jpmml

pytestmark = pytest.mark.filterwarnings("ignore")

NUMBERS = ["cpu", "memory", "disk", "load"]
TRAIN, TEST = slice(0, 300), slice(300, 500)


@pytest.fixture(scope="module")
def hosts():
    random = np.random.default_rng(7)
    frame = pd.DataFrame(random.normal(size=(500, 4)).round(3) * [1, 2, 3, 0.5], columns=NUMBERS)
    frame["rack"] = random.choice(list("abcdef"), 500)
    frame["gappy"] = np.where(random.random(500) < 0.2, np.nan, frame["cpu"] + random.normal(size=500))
    frame["note"] = [" ".join(random.choice(["disk", "full", "Fan", "slow", "ok"], 4)) for _ in range(500)]
    frame["latency"] = (
        np.exp(0.5 * frame["cpu"])
        + abs(frame["memory"])
        + frame["rack"].isin(["b", "e"])
        + random.random(500)
    )
    frame["state"] = pd.qcut(frame["latency"], 3, labels=["low", "middle", "high"]).astype(str)
    frame["level"] = pd.qcut(frame["latency"], 3, labels=False)
    frame["slow"] = (frame["level"] == 2).astype(int)
    return frame


def columns(*transformers):
    return compose.ColumnTransformer([(f"part{at}", *pair) for at, pair in enumerate(transformers)])


def mixed(encoder):
    return columns(
        (impute.SimpleImputer(add_indicator=True), ["gappy"]), ("passthrough", NUMBERS), (encoder, ["rack"])
    )


def pair(first, second):
    return [("first", first), ("second", second)]


FEW = {"n_estimators": 8, "random_state": 1}
SCALED = preprocessing.StandardScaler
GAPPY, RACKED = [*NUMBERS, "gappy"], [*NUMBERS, "gappy", "rack"]

# The target, the columns, the steps and, if any, the converter's options.
CASES = {
    "extra trees, uncompacted": (
        "state",
        NUMBERS,
        [ensemble.ExtraTreesClassifier(**FEW)],
        {"compact": False},
    ),
    "forest, flat": ("latency", NUMBERS, [ensemble.RandomForestRegressor(**FEW)], {"flat": True}),
    "forest with gaps": ("state", GAPPY, [ensemble.RandomForestClassifier(**FEW)], {"allow_missing": True}),
    "tree on racks": (
        "level",
        RACKED,
        [mixed(preprocessing.OneHotEncoder()), tree.DecisionTreeClassifier()],
        {"numeric": False},
    ),
    "boosting, exponential": (
        "slow",
        NUMBERS,
        [ensemble.GradientBoostingClassifier(loss="exponential", **FEW)],
    ),
    "histogram boosting": ("state", GAPPY, [ensemble.HistGradientBoostingClassifier(max_iter=6)]),
    "adaboost": ("latency", NUMBERS, [ensemble.AdaBoostRegressor(**FEW)]),
    "bagging": (
        "state",
        NUMBERS,
        [ensemble.BaggingClassifier(linear_model.LogisticRegression(), max_features=2, **FEW)],
    ),
    "hard votes": (
        "state",
        NUMBERS,
        [ensemble.VotingClassifier(pair(naive_bayes.GaussianNB(), tree.DecisionTreeClassifier()))],
    ),
    "soft votes": (
        "state",
        NUMBERS,
        [
            ensemble.VotingClassifier(
                pair(naive_bayes.GaussianNB(), linear_model.LogisticRegression()),
                voting="soft",
                weights=[1, 3],
            )
        ],
    ),
    "stacking": (
        "latency",
        NUMBERS,
        [ensemble.StackingRegressor(pair(svm.SVR(), linear_model.Lasso(0.1)), cv=2)],
    ),
    "calibration": ("state", NUMBERS, [calibration.CalibratedClassifierCV(svm.LinearSVC(), cv=2)]),
    "one against the rest": (
        "state",
        NUMBERS,
        [multiclass.OneVsRestClassifier(linear_model.LogisticRegression())],
    ),
    "two targets": (
        ["latency", "load"],
        NUMBERS[:3],
        [multioutput.MultiOutputRegressor(linear_model.Ridge())],
    ),
    "chain of targets": (
        ["latency", "load"],
        NUMBERS[:3],
        [multioutput.RegressorChain(linear_model.Ridge())],
    ),
    "transformed target": (
        "latency",
        NUMBERS,
        [compose.TransformedTargetRegressor(linear_model.Ridge(), func=np.log, inverse_func=np.exp)],
    ),
    "gamma on racks": (
        "latency",
        RACKED,
        [mixed(preprocessing.TargetEncoder()), linear_model.GammaRegressor()],
    ),
    "discriminant": (
        "state",
        NUMBERS,
        [preprocessing.PowerTransformer(), discriminant_analysis.LinearDiscriminantAnalysis()],
    ),
    "ridge classes": ("state", NUMBERS, [decomposition.PCA(3, whiten=True), linear_model.RidgeClassifier()]),
    "constant": ("state", NUMBERS, [dummy.DummyClassifier()]),
    "polynomial machines": ("state", NUMBERS, [SCALED(), svm.SVC(kernel="poly", coef0=1)]),
    "sigmoid machine": ("slow", NUMBERS, [SCALED(), svm.NuSVC(kernel="sigmoid")]),
    "weighted neighbors": ("state", NUMBERS, [neighbors.KNeighborsClassifier(7, weights="distance", p=1)]),
    "neighbors": ("latency", NUMBERS, [preprocessing.RobustScaler(), neighbors.KNeighborsRegressor(p=3)]),
    "nearest centroid": ("state", NUMBERS, [neighbors.NearestCentroid()]),
    "network": ("slow", NUMBERS, [neural_network.MLPClassifier((5, 4), "tanh", max_iter=20)]),
    "network, two targets": (
        ["latency", "load"],
        NUMBERS[:3],
        [neural_network.MLPRegressor(hidden_layer_sizes=(6,), max_iter=20)],
    ),
    "bayes on racks": ("state", ["rack"], [preprocessing.OrdinalEncoder(), naive_bayes.CategoricalNB()]),
    "k-means": (None, NUMBERS, [preprocessing.MinMaxScaler(), cluster.MiniBatchKMeans(5, random_state=1)]),
    "isolation": (None, NUMBERS, [ensemble.IsolationForest(max_features=3, contamination=0.2, **FEW)]),
    "words": (
        "slow",
        ["note"],
        [
            columns((TfidfVectorizer(tokenizer=Splitter(), norm=None, ngram_range=(1, 2)), "note")),
            linear_model.LogisticRegression(),
        ],
    ),
    "expressions": (
        "latency",
        RACKED,
        [
            columns(
                (
                    ExpressionTransformer("numpy.sqrt(X[0]) if X[0] > 0 and not X[1] < 0 else X[1] % 2"),
                    ["cpu", "memory"],
                ),
                (make_pipeline(CategoricalDomain(), preprocessing.OneHotEncoder(drop="first")), ["rack"]),
                (
                    make_pipeline(
                        CutTransformer([-99, 0, 1, 99], labels=["x", "y", "z"]),
                        preprocessing.OneHotEncoder(),
                    ),
                    ["disk"],
                ),
                (
                    make_pipeline(
                        ContinuousDomain(
                            outlier_treatment="as_extreme_values",
                            low_value=-1,
                            high_value=1,
                            missing_value_replacement=0.3,
                            with_data=False,
                        )
                    ),
                    ["gappy"],
                ),
            ),
            linear_model.LinearRegression(),
        ],
    ),
    "xgboost, uncompacted": ("level", GAPPY, [XGBClassifier(**FEW)], {"compact": False}),
    "xgboost, dart": ("latency", GAPPY, [XGBRegressor(booster="dart", objective="reg:tweedie", **FEW)]),
    "xgboost on racks": (
        "slow",
        RACKED,
        [mixed(preprocessing.OneHotEncoder(sparse_output=False)), XGBClassifier(**FEW)],
    ),
    "lightgbm forest": (
        "slow",
        GAPPY,
        [LGBMClassifier(boosting_type="rf", subsample=0.7, subsample_freq=1, verbose=-1, **FEW)],
    ),
    "lightgbm, quantile": ("latency", GAPPY, [LGBMRegressor(objective="quantile", verbose=-1, **FEW)]),
}


@pytest.mark.parametrize("name", CASES)
def test_an_exported_model_predicts_what_its_maker_does(hosts, tmp_path, name):
    target, features, steps, *options = CASES[name]
    pipeline = PMMLPipeline([(f"step{at}", step) for at, step in enumerate(steps)])
    pipeline.fit(hosts[features][TRAIN], None if target is None else hosts[target][TRAIN])
    for settings in options:
        pipeline.configure(**settings)
    if target is not None:
        pipeline.verify(hosts[features][TRAIN][:5], precision=1e-5, zeroThreshold=1e-5)
    model = load_model(shared_jpmml().export(pipeline, tmp_path / "model.pmml"))

    rows = hosts[features][TEST]
    table = pa.Table.from_pandas(rows)
    scored = model.predict_batch(table)
    results = scored.to_pandas()
    assert results["error"].isna().all()
    expected = np.reshape(pipeline.predict(rows), (len(rows), -1))
    if name == "isolation":
        assert (results["outlier"] == (expected[:, 0] == -1)).all()
        assert np.allclose(results["decisionFunction"], pipeline.decision_function(rows))
    elif expected.dtype.kind == "f":
        assert np.allclose(results.iloc[:, : expected.shape[1]], expected, rtol=1e-5)
    else:
        assert list(results.iloc[:, 0].astype(str)) == list(expected[:, 0].astype(str))
    shares = [column for column in results if column.startswith("probability(")]
    if shares and hasattr(pipeline, "predict_proba"):
        assert np.allclose(results[shares], pipeline.predict_proba(rows), atol=1e-6)
    assert [model.predict(row) | {"error": None} for row in table.to_pylist()] == scored.to_pylist()
