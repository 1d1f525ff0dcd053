"""Lists, a page at a time."""

from collections.abc import Callable, Sequence
from typing import Annotated, Generic, TypeVar

from msgspec import Meta, Struct

MAX_PAGE_ITEMS = 1000

T = TypeVar("T")
U = TypeVar("U")


class Paging(Struct, kw_only=True, forbid_unknown_fields=True):
    limit: Annotated[int, Meta(ge=1, le=MAX_PAGE_ITEMS)] = 100
    offset: Annotated[int, Meta(ge=0, le=1 << 31)] = 0

    @property
    def stop(self) -> int:
        return self.offset + self.limit

    def page(self, items: list[T], total: int) -> "Page[T]":
        return Page(items, total, self.stop if self.stop < total else None)


class Page(Struct, Generic[T]):
    items: list[T]
    total: int
    next_offset: int | None


def page_of(values: Sequence[T], paging: Paging, view: Callable[[T], U]) -> Page[U]:
    """The asked-for part of `values`; only that part is turned into views."""
    return paging.page([view(value) for value in values[paging.offset : paging.stop]], len(values))


def page(values: Sequence[T], paging: Paging) -> Page[T]:
    return paging.page(list(values[paging.offset : paging.stop]), len(values))
