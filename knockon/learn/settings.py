"""What to train, as a command, a job or a flow asks for it."""

from knockon.core.errors import InputError
from knockon.core.settings import Settings
from knockon.core.times import Duration

NEVER_FEATURES = ("time", "host")
MAX_SIZE = 256
MIN_WITHIN_S = 1
MAX_WITHIN_S = 30 * 86400


class Training(Settings, frozen=True):
    learner: str = "anomaly"
    target: str | None = None
    """The column of class labels. It is never a feature."""
    exclude: tuple[str, ...] = ()
    """Names or globs of columns to leave out and, for `forecast`, of event kinds."""
    event: str | None = None
    within: Duration = Duration(600)
    false_alarms: float = 0.001
    """The share of normal samples that may pass an `anomaly` model's threshold."""
    size: int | None = None
    """How many clusters, states, components or hidden units. Each learner can choose by itself."""
    holdout: float = 0.3
    rounds: int = 300
    seed: int = 0
    federated: bool = False

    def __post_init__(self) -> None:
        for is_right, rule in (
            (self.size is None or 1 <= self.size <= MAX_SIZE, f"size must be from 1 to {MAX_SIZE}"),
            (MIN_WITHIN_S <= self.within <= MAX_WITHIN_S, "within must be from 1s to 30d"),
            (0 < self.false_alarms < 1, "the false-alarm rate is a share between 0 and 1, such as 0.001"),
            (0 <= self.holdout < 1, "holdout is a share from 0 to below 1, such as 0.3"),
            (str(self.target).lower() not in NEVER_FEATURES, f"{self.target} cannot be the target"),
            (self.rounds >= 1, "rounds must be at least 1"),
            (self.seed >= 0, "the seed must not be negative"),
        ):
            if not is_right:
                raise InputError(rule)
