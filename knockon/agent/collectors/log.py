"""How many lines a second of a log file match a pattern."""

import glob
import math
import os
import re
import time
import weakref
from collections.abc import Iterator
from contextlib import suppress
from io import BufferedIOBase
from pathlib import Path

from knockon.agent.collectors.interface import Rates
from knockon.agent.settings import LogSettings
from knockon.core.errors import InputError

MAX_LOG_LINE_BYTES = 64 * 1024
_TAIL_BYTES = 1024
_COPIES_TRIED = 4
_ROTATED_FILES_FOLLOWED = 3
_DELETED_FILE_PATIENCE_S = 60  # Held open, it still takes up disk.


class LogPattern:
    """Counts matching lines from the file's end onwards, through rotation by renaming or by truncation."""

    def __init__(self, settings: LogSettings) -> None:
        self._settings = settings
        try:
            self._pattern = re.compile(settings.pattern)
        except re.error as error:
            raise InputError(f"the pattern of log {settings.name!r}: {error}") from error
        # Oldest first. A program goes on writing to a renamed file until it is told to open the new one.
        self._files: list[_FollowedFile] = []
        self._is_first_read = True
        self._matches = 0
        self._rates = Rates[str]()

    def __call__(self) -> dict[str, float]:
        try:
            self._follow_newest_file()
        except OSError as error:
            # Until there is a new file, the old one may still be written.
            if not (self._files and isinstance(error, FileNotFoundError)):
                self._rates({self._settings.name: self._matches})  # so that the first lines have a rate
                raise
        for file in self._files:
            for line in file.new_lines():
                # After a truncation, a program that does not append leaves zeros up to its old place.
                text = line.lstrip(b"\0").decode(errors="replace").rstrip("\r\n")
                self._matches += bool(self._pattern.search(text))
        for age, file in enumerate(reversed(self._files[:-1]), start=1):
            if age > _ROTATED_FILES_FOLLOWED or file.is_abandoned():
                self._files.remove(file)
        return self._rates({self._settings.name: self._matches})

    def _follow_newest_file(self) -> None:
        is_first_read, self._is_first_read = self._is_first_read, False
        newest = self._settings.path.stat()
        if not any(os.path.samestat(file.stat(), newest) for file in self._files):
            self._files.append(_FollowedFile(self._settings.path, from_end=is_first_read))


class _FollowedFile:
    """An open file, how far it has been read, and the last bytes read, by which a truncation is noticed."""

    def __init__(self, path: Path, from_end: bool) -> None:
        self._path = path
        self._file = path.open("rb", buffering=0)
        weakref.finalize(self, self._file.close)
        self._offset = self.stat().st_size if from_end else 0
        self._file.seek(max(self._offset - _TAIL_BYTES, 0))
        self._tail = self._file.read(min(self._offset, _TAIL_BYTES))

    def stat(self) -> os.stat_result:
        return os.fstat(self._file.fileno())

    def is_abandoned(self) -> bool:
        stat = self.stat()
        return stat.st_nlink == 0 and time.time() - stat.st_ctime > _DELETED_FILE_PATIENCE_S

    def new_lines(self) -> Iterator[bytes]:
        # A buffer that outlived this call could hold bytes from before a truncation.
        with open(self._file.fileno(), "rb", closefd=False) as file:
            if not self._resumes_in(file):
                yield from self._rest_of_copy()
                self._offset, self._tail = file.seek(0), b""
            yield from self._lines(file, until=self.stat().st_size)

    def _resumes_in(self, file: BufferedIOBase) -> bool:
        """Whether the file has the last bytes read at their place. If so, it is left just after them."""
        file.seek(self._offset - len(self._tail))
        return file.read(len(self._tail)) == self._tail

    def _lines(self, file: BufferedIOBase, until: float) -> Iterator[bytes]:
        while self._offset < until and (line := file.readline(MAX_LOG_LINE_BYTES)):
            if not line.endswith(b"\n") and len(line) < MAX_LOG_LINE_BYTES:
                return  # It is still being written.
            self._offset += len(line)
            self._tail = (self._tail + line)[-_TAIL_BYTES:]
            yield line

    def _rest_of_copy(self) -> Iterator[bytes]:
        """The lines that came between the last read and a `copytruncate`, from the copy beside the file."""
        import gzip  # Most agents never need it.
        import zlib

        with suppress(OSError, EOFError, zlib.error):  # The copy may be half compressed, or gone.
            beside = self._path.parent.glob(f"{glob.escape(self._path.stem)}*")
            copies = [path for path in beside if path != self._path and path.is_file()]
            copies.sort(key=lambda path: path.stat().st_mtime, reverse=True)
            # While a copy is being compressed, only its plain form is whole.
            for path in sorted(copies[:_COPIES_TRIED], key=lambda path: path.suffix == ".gz"):
                with gzip.open(path) if path.suffix == ".gz" else path.open("rb") as copy:
                    if self._resumes_in(copy):
                        yield from self._lines(copy, until=math.inf)
                        return
