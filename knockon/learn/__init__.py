"""Iterative learners, written out as PMML.

`train` reads a source into partitions that stay with the workers, runs a `Learner` over them round by
round, measures it on a later period, and writes the model. `anomaly` and `forecast` are ready-made jobs.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from knockon.learn.settings import Training

if TYPE_CHECKING:
    from knockon.learn.learner import Learner
    from knockon.learn.registry import check_training, learner_names
    from knockon.learn.training import Trained, train

__all__ = ["Learner", "Trained", "Training", "check_training", "learner_names", "train"]

# Loaded on first use, so that checking settings needs no numpy.
_MODULES = {
    "Learner": "learner",
    "check_training": "registry",
    "learner_names": "registry",
    "Trained": "training",
    "train": "training",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
