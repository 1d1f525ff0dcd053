"""The loop of an iterative fit: summarise each partition, merge the summaries, update the model."""

from abc import ABC, abstractmethod
from typing import Generic, TypeVar

from knockon.core.progress import Progress
from knockon.engine import Partitions
from knockon.learn.rows import Rows, add
from knockon.learn.settings import Training

Model = TypeVar("Model")
Summary = TypeVar("Summary")


class Rounds(ABC, Generic[Model, Summary]):
    """What is repeated until a model has converged. Models, summaries and the object itself must pickle."""

    def __init__(self, training: Training) -> None:
        self.training = training

    @abstractmethod
    def summarise(self, rows: Rows, model: Model) -> Summary:
        """Runs where the rows lie, and must change neither argument. There may be no rows."""

    def merge(self, first: Summary, second: Summary) -> Summary:
        """Must be associative. The default adds numbers and arrays, also within tuples and dicts."""
        return add(first, second)

    @abstractmethod
    def update(self, model: Model, summary: Summary) -> tuple[Model, bool]:
        """The next model, from the merged summary of all rows, and whether it has converged."""

    def converge(
        self, parts: Partitions[Rows], model: Model, progress: Progress, stage: str
    ) -> tuple[Model, bool]:
        """The last model, and whether it converged within the limit of rounds."""
        for done in range(1, self.training.rounds + 1):
            model, converged = self.update(model, parts.reduce(self.summarise, self.merge, model))
            progress(f"{stage}, round {done}", done, 0)
            if converged:
                return model, True
        return model, False
