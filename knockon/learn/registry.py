"""Learners by name: ours, and those that other packages add by entry point."""

from importlib import import_module
from importlib.metadata import entry_points
from typing import TYPE_CHECKING, Any

from knockon.core.errors import InputError, did_you_mean
from knockon.learn.settings import Training

if TYPE_CHECKING:
    from knockon.learn.learner import Learner

ENTRY_POINT_GROUP = "knockon.learners"
JOBS = ("anomaly", "forecast")

_BUILT_IN = {
    "dirichlet": "DirichletProcess",
    "hmm": "HiddenMarkov",
    "kmeans": "KMeans",
    "logistic": "Logistic",
    "mixture": "VariationalMixture",
    "neural": "NeuralNet",
    "pca": "PrincipalComponents",
    "perceptron": "Perceptron",
    "svm": "LinearSvm",
}


def learner_names() -> list[str]:
    return [*JOBS, *sorted({*_BUILT_IN, *entry_points(group=ENTRY_POINT_GROUP).names})]


def check_training(training: Training) -> str:
    """The learner's proper name, once all that can be checked without data has been."""
    wanted = _plain(training.learner)
    # Finding other packages' learners reads every installed package, so ours are tried first.
    names = [wanted] if wanted in (*JOBS, *_BUILT_IN) else learner_names()
    name = next((name for name in names if _plain(name) == wanted), None)
    if name is None:
        hint = did_you_mean(training.learner, names)
        choices = f" There are: {', '.join(names)}" if hint.endswith("?") else ""
        raise InputError(f"no learner {training.learner!r}; {hint}{choices}")
    if name == "forecast" and not training.event:
        raise InputError("forecast needs the kind of event to forecast (--event)")
    if name not in JOBS and not training.target and load_learner(name).supervised:
        raise InputError(f"{name} needs the column of class labels (--target)")
    return name


def load_learner(name: str) -> "type[Learner[Any, Any]]":
    learner: type[Learner[Any, Any]] = (
        getattr(import_module(f"knockon.learn.learners.{name}"), _BUILT_IN[name])
        if name in _BUILT_IN
        else entry_points(group=ENTRY_POINT_GROUP)[name].load()
    )
    return learner


def _plain(name: str) -> str:
    return name.lower().replace("-", "").replace("_", "")
