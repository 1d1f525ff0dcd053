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


class Page(Struct, Generic[T]):
    items: list[T]
    total: int
    next_offset: int | None


def page_of(values: Sequence[T], paging: Paging, view: Callable[[T], U]) -> Page[U]:
    """The asked-for part of `values`; only that part is turned into views."""
    stop = paging.offset + paging.limit
    items = [view(value) for value in values[paging.offset : stop]]
    return Page(items, len(values), stop if stop < len(values) else None)


def page(values: Sequence[T], paging: Paging) -> Page[T]:
    return page_of(values, paging, lambda value: value)
