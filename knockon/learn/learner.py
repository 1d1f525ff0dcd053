"""What a learner adds to its rounds: a first model, measures of quality, and PMML."""

import logging
from abc import abstractmethod
from typing import Any

from knockon.learn.dataset import Dataset
from knockon.learn.document import Document
from knockon.learn.rounds import Model, Rounds, Summary
from knockon.learn.rows import Rows

Report = dict[str, str | int | float]

log = logging.getLogger(__name__)


class Learner(Rounds[Model, Summary]):
    supervised = False
    """Whether it needs class labels."""
    sequential = False
    """Whether each host's rows must come together and in time order."""

    @abstractmethod
    def start(self, data: Dataset) -> Model:
        """The first model. It may ask `data` for summaries, and never sees a row."""

    @abstractmethod
    def assess(self, rows: Rows, model: Model) -> dict[str, Any]:
        """Measures of quality, each totalled over the rows. The report shows their means."""

    @abstractmethod
    def write(self, model: Model, document: Document) -> None:
        """Add the model to a PMML document that already scales the inputs."""

    def fit(self, data: Dataset) -> Model:
        model, converged = data.converge(self, self.start(data))
        if not converged:
            log.warning(f"Still improving after {self.training.rounds} rounds; --rounds allows more.")
        return model

    def describe(self, model: Model) -> Report:
        """What the report should say of the model itself."""
        return {}
