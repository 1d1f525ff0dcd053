"""A compressed file or a pipe as a plain file, which can be read more than once."""

import bz2
import gzip
import lzma
import tempfile
import zipfile
import zlib
from codecs import BOM_UTF8
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa

from knockon.core.errors import InputError

# A file may unpack to the larger of these; logs shrink by 10 to 50 times.
MAX_UNPACKED_BYTES = 1 << 30
MAX_EXPANSION = 200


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

    def __init__(self, original: Path) -> None:
        self.name = str(original)
        self.path = original.absolute()
        opener = _OPENERS.get(original.suffix.lower())
        self.suffix = (Path(original.stem) if opener else original).suffix.lower()
        self.is_copy = False
        if not original.exists():
            raise InputError(f"{original}: no such file")
        try:
            if opener or not original.is_file():
                self._copy(opener(original) if opener else original.open("rb"))
            if self.head(3) == BOM_UTF8 and self.suffix != ".csv":  # DuckDB's JSON reader refuses the mark
                unmarked = self.path.open("rb")
                unmarked.seek(len(BOM_UTF8))
                self._copy(unmarked)
        except _DAMAGED as error:
            raise InputError(f"{original}: cannot read the file: {error}") from error

    def head(self, size: int) -> bytes:
        with self.path.open("rb") as file:
            return file.read(size)

    def lines(self) -> Iterator[tuple[int, bytes]]:
        """Those that are not blank, numbered from 1."""
        with self.path.open("rb") as file:
            yield from ((number, line) for number, line in enumerate(file, 1) if line.strip())

    def _copy(self, stream: Any) -> None:
        packed = self.path.stat().st_size
        limit = max(MAX_UNPACKED_BYTES, MAX_EXPANSION * packed)
        copy = tempfile.NamedTemporaryFile(prefix="knockon-")  # noqa: SIM115
        with stream:
            while block := stream.read(1 << 20):
                copy.write(block)
                if packed and copy.tell() > limit:
                    raise InputError(f"{self.name}: it unpacks to over {limit >> 20:,} MiB; unpack it first")
        copy.flush()
        self._kept, self.path, self.is_copy = copy, Path(copy.name), True
