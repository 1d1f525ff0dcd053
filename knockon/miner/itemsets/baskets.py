"""Transactions that come ready-made: basket files, and lists of items."""

import logging
import re
from collections.abc import Iterable
from itertools import pairwise
from pathlib import Path
from typing import Any
from unicodedata import normalize

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from knockon.core.errors import InputError
from knockon.engine import Engine
from knockon.engine.arrays import Array
from knockon.engine.kernels import kernel
from knockon.engine.memory import memory_budget
from knockon.miner.itemsets.budget import OverBudget
from knockon.miner.itemsets.rows import TransactionRows
from knockon.miner.itemsets.transactions import (
    BYTES_PER_ITEM,
    MinCount,
    Transactions,
    in_name_order,
    index_rows,
    keep_frequent,
    splits_by_time,
)
from knockon.sources.files.unpack import NOT_UTF8, Unpacked

MAX_LINE_CHARACTERS = 16_000_000
CHUNK_CHARACTERS = 1 << 22
MIN_PARTITION_ITEMS = 100_000  # below this, handing work to another thread costs more than it saves

_QUOTED = re.compile(r'"(?<!\S")([^"\n]*)"(?!\S)')  # in pairs, so that 24" is not 24
_INDENTED_COMMENT = re.compile(r"^[ \t]+#", re.MULTILINE)

log = logging.getLogger(__name__)


def is_basket_file(source: object) -> bool:
    return isinstance(source, str | Path) and ".dat" in Path(str(source).lower()).suffixes[-2:]


def read_baskets(path: str | Path, memory: str | int | None = None, encoding: str | None = None) -> pa.Array:
    """An Arrow list of items for each line of a file, where spaces, commas or semicolons part the items.

    A line that starts with # is a comment.
    """
    budget, plain = memory_budget(memory), Unpacked(Path(path), encoding)
    items: list[pa.Array] = []
    lengths: list[Array] = []
    comments: list[str] = []
    try:
        with plain.path.open(encoding="utf-8-sig") as file:
            while text := file.read(CHUNK_CHARACTERS):
                text = (text + file.readline(MAX_LINE_CHARACTERS + 1)).removesuffix("\n")
                if len(text) - text.rfind("\n") - 1 > MAX_LINE_CHARACTERS:
                    line = sum(map(len, lengths)) + len(comments) + text.count("\n") + 1
                    raise ValueError(f"line {line:,} is longer than {MAX_LINE_CHARACTERS:,} characters")
                chunk_items, chunk_lengths, chunk_comments = _split_lines(text)
                items.append(chunk_items)
                lengths.append(chunk_lengths)
                comments += chunk_comments
                if (sum(map(len, items)) + sum(map(len, lengths)) + len(comments)) * BYTES_PER_ITEM > budget:
                    raise OverBudget("its baskets", budget, "Mine a part of the file")
    except (OSError, ValueError) as error:
        raise InputError(f"{path}: {NOT_UTF8 if isinstance(error, UnicodeError) else error}") from error
    if tag := next(filter(re.compile(r"#\w").match, comments), None):
        log.warning(f"{path}: lines such as {tag[:40]!r} are comments; put an item with # in double quotes")
    if not any(map(len, items)):
        raise InputError(f"{path}: there are no baskets in it")
    offsets = np.concatenate([[0], np.trim_zeros(np.concatenate(lengths), "b")]).cumsum()
    return pa.LargeListArray.from_arrays(offsets, pa.chunked_array(items).combine_chunks())


def _split_lines(text: str) -> tuple[pa.Array, Array, list[str]]:
    """All the items, how many each basket has, and the comment lines."""
    if "\0" in text:
        raise ValueError(NOT_UTF8)
    spaced = normalize("NFC", text).replace(",", " ").replace(";", " ")
    # A quoted item keeps the space that stands for its quote, so "#1" starts no comment.
    unquoted = " ".join(_QUOTED.split(_INDENTED_COMMENT.sub("#", spaced) if "#" in text else spaced))
    lines = pc.split_pattern([unquoted], "\n").values
    is_comment = pc.starts_with(lines, "#")
    comments, lines = lines.filter(is_comment).to_pylist(), lines.filter(pc.invert(is_comment))
    words = pc.utf8_split_whitespace(lines)
    filled = pc.not_equal(words.values, "")
    line_of_item = pc.list_parent_indices(words).filter(filled).to_numpy()
    lengths = np.bincount(line_of_item, minlength=len(lines))
    return words.values.filter(filled).dictionary_encode(), lengths, comments


def basket_transactions(
    baskets: pa.Array | Iterable[Iterable[Any]], min_count: MinCount, engine: Engine
) -> Transactions:
    """The baskets' frequent items, as slot sets on the engine."""
    names, offsets, codes = _encode(baskets)
    basket_count = len(offsets) - 1
    least = min_count.of(basket_count)
    parts = (
        max(1, min(engine.slots, len(codes) // MIN_PARTITION_ITEMS)) if splits_by_time(engine, least) else 1
    )
    cuts = np.linspace(0, basket_count, parts + 1).astype(int)
    rows = engine.partitions(
        TransactionRows(np.arange(a, b), offsets[a : b + 1] - offsets[a], codes[offsets[a] : offsets[b]])
        for a, b in pairwise(cuts)
    )
    counts = np.sum(list(rows.stream(_item_counts, len(names))), axis=0)
    kept, recode = keep_frequent(counts, least)
    partitions, dense = index_rows(rows, recode, counts[kept], basket_count)
    return Transactions(partitions, dense, engine.slots, *in_name_order(names.take(kept)), basket_count)


def _encode(baskets: pa.Array | Iterable[Iterable[Any]]) -> tuple[pa.Array, Array, Array]:
    """The distinct items, and the baskets as offsets into their codes."""
    try:
        if isinstance(baskets, pa.ChunkedArray):
            baskets = baskets.combine_chunks()
        lists = baskets if isinstance(baskets, pa.Array) else pa.array(map(_as_list, baskets))
        if not len(lists):
            raise ValueError("there are none")
        items = pc.list_flatten(lists)
        if items.null_count or lists.null_count:
            raise ValueError("one holds None")
        items = items.dictionary_encode()
    except (TypeError, ValueError, OverflowError, pa.ArrowException) as error:
        raise InputError(f"baskets are lists of items, all text or all numbers: {error}") from error
    offsets = lists.offsets.to_numpy().astype(np.int64, copy=False)
    return items.dictionary, offsets - offsets[0], items.indices.cast(pa.int32()).to_numpy()


def _as_list(basket: Iterable[Any]) -> list[Any]:
    if isinstance(basket, str):
        raise ValueError(f"{basket!r} is text, not a list")
    return basket if isinstance(basket, list) else list(basket)


def _item_counts(rows: TransactionRows, name_count: int) -> Array:
    return _count_codes(rows.codes, name_count)


@kernel
def _count_codes(codes: Array, name_count: int) -> Array:
    """`np.bincount` without its copy to 64 bits. A repeat within a basket counts again: an upper bound."""
    counts = np.zeros(name_count, np.int64)
    for code in codes:
        counts[np.uint32(code)] += 1
    return counts
