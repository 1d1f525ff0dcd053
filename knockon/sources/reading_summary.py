"""What was understood of a file, for the user to check."""

from msgspec import Struct

from knockon.core.times import format_time

_LABELS_SHOWN = 8


class ReadingSummary(Struct, kw_only=True):
    """`str` gives it as one line."""

    file: str
    layout: str = ""  # a known export's name, or that it is a status log
    columns: dict[str, str]  # for each role that has one
    labels: list[str] = []
    count: int = 0
    noun: str = "event"
    times: list[float] = []  # the first and the last are among them
    notes: list[str] = []

    def __str__(self) -> str:
        found = f"{self.count:,} {self.noun}{'s' * (self.count != 1)}"
        if self.times:
            found += f" from {format_time(min(self.times) // 1)} to {format_time(max(self.times) // 1)}"
        parts = [f"{role} = {name!r}" for role, name in self.columns.items()]
        if self.labels:
            shown = ", ".join(repr(name[:40]) for name in self.labels[:_LABELS_SHOWN])
            more = len(self.labels) - _LABELS_SHOWN
            parts.append(f"labels = {shown}" + f" and {more:,} more" * (more > 0))
        layout = f", read as {self.layout}" if self.layout else ""
        return "; ".join([f"{self.file}: {found}{layout}", ", ".join(parts), *self.notes])
