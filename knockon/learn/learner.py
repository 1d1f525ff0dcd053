"""The four functions of a learner, and the loop that runs them on any engine."""

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from knockon.core.progress import Progress
from knockon.engine import Partitions
from knockon.learn.rows import Rows, add
from knockon.learn.settings import Training

if TYPE_CHECKING:
    from knockon.learn.dataset import Dataset
    from knockon.learn.document import Document

Model = TypeVar("Model")
Summary = TypeVar("Summary")

Report = dict[str, str | int | float]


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


class Learner(Rounds[Model, Summary]):
    supervised = False
    """Whether it needs class labels."""
    sequential = False
    """Whether each host's rows must come together and in time order."""

    @abstractmethod
    def start(self, data: "Dataset") -> Model:
        """The first model. It may ask `data` for summaries, and never sees a row."""

    @abstractmethod
    def assess(self, rows: Rows, model: Model) -> dict[str, Any]:
        """Measures of quality, each totalled over the rows. The report shows their means."""

    @abstractmethod
    def write(self, model: Model, document: "Document") -> None:
        """Add the model to a PMML document that already scales the inputs."""

    def describe(self, model: Model) -> Report:
        """What the report should say of the model itself."""
        return {}
