"""A compressed file, a pipe or text in another encoding as a plain file, which can be read more than once."""

import bz2
import copy
import gzip
import lzma
import tempfile
import zipfile
import zlib
from codecs import BOM_UTF8
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa

from knockon.core.errors import InputError

# A file may unpack to the larger of these; logs shrink by 10 to 50 times.
MAX_UNPACKED_BYTES = 1 << 30
MAX_EXPANSION = 200
NOT_UTF8 = "it is not UTF-8 text; save it as that or, for a SOURCE, add --encoding utf-16, cp1252 or the like"


def _only_member(path: Path) -> Any:
    archive = zipfile.ZipFile(path)
    members = [name for name in archive.namelist() if not name.endswith("/") and "__MACOSX" not in name]
    if len(members) != 1:
        raise InputError(f"{path}: the archive holds {len(members)} files; unpack it and name one")
    return archive.open(members[0])


_OPENERS: dict[str, Callable[[Path], Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zst": lambda path: pa.input_stream(path, compression="zstd"),
    ".lz4": lambda path: pa.input_stream(path, compression="lz4"),
    ".zip": _only_member,
}
_DAMAGED = (OSError, EOFError, RuntimeError, lzma.LZMAError, zlib.error, zipfile.BadZipFile)


class Unpacked:
    """`path` is the file itself, or a copy that lasts as long as this object."""

    def __init__(self, original: Path, encoding: str | None = None) -> None:
        self.name = str(original)
        self.path = original.absolute()
        opener = _OPENERS.get(original.suffix.lower())
        self.suffix = (Path(original.stem) if opener else original).suffix.lower()
        self.is_copy = False
        if not original.exists():
            raise InputError(f"{original}: no such file")
        self._packed_bytes = original.stat().st_size
        try:
            if opener or not original.is_file():
                self._copy(_blocks(opener(original) if opener else original.open("rb")))
            if encoding:
                self._copy(text.encode() for text in _blocks(self.path.open(encoding=encoding, newline="")))
            if self.head(3) == BOM_UTF8 and self.suffix != ".csv":  # DuckDB's JSON reader refuses the mark
                unmarked = self.path.open("rb")
                unmarked.seek(len(BOM_UTF8))
                self._copy(_blocks(unmarked))
        except UnicodeError as error:
            raise InputError(f"{original}: it is not {encoding} text, as --encoding says: {error}") from error
        except _DAMAGED as error:
            raise InputError(f"{original}: cannot read the file: {error}") from error

    def head(self, size: int) -> bytes:
        with self.path.open("rb") as file:
            return file.read(size)

    def lines(self) -> Iterator[tuple[int, bytes]]:
        """Those that are not blank, numbered from 1."""
        with self.path.open("rb") as file:
            yield from ((number, line) for number, line in enumerate(file, 1) if line.strip())

    def converted(self, blocks: Iterable[bytes]) -> "Unpacked":
        """A file of the same name with other content."""
        other = copy.copy(self)
        other._copy(blocks)
        return other

    def check_size(self, unpacked_bytes: int) -> None:
        limit = max(MAX_UNPACKED_BYTES, MAX_EXPANSION * self._packed_bytes)
        if self._packed_bytes and unpacked_bytes > limit:
            raise InputError(f"{self.name}: it unpacks to over {limit >> 20:,} MiB; unpack it first")

    def _copy(self, blocks: Iterable[bytes]) -> None:
        file, size = tempfile.NamedTemporaryFile(prefix="knockon-"), 0  # noqa: SIM115
        for block in blocks:
            size += file.write(block)
            self.check_size(size)
        file.flush()
        self._kept, self.path, self.is_copy = file, Path(file.name), True


def _blocks(stream: Any) -> Iterator[Any]:
    with stream:
        while block := stream.read(1 << 20):
            yield block
