"""How many lines a second of a log file match a pattern."""

import os
import re
from contextlib import suppress
from typing import BinaryIO

from knockon.agent.collectors.interface import Rates
from knockon.agent.settings import LogSettings
from knockon.core.errors import InputError

MAX_LOG_LINE_BYTES = 64 * 1024


class LogPattern:
    """Follows the file as `tail -F` does: from its end, and through rotation and truncation."""

    def __init__(self, settings: LogSettings) -> None:
        self._settings = settings
        try:
            self._pattern = re.compile(settings.pattern)
        except re.error as error:
            raise InputError(f"the pattern of log {settings.name!r}: {error}") from error
        self._file: BinaryIO | None = None
        self._is_first_read = True
        self._matches = 0
        self._rates = Rates[str]()

    def __call__(self) -> dict[str, float]:
        is_first_read, self._is_first_read = self._is_first_read, False
        if self._file:
            self._count_new_lines(self._file)
            if self._was_rotated(self._file):
                self._file.close()
                self._file = None
        if not self._file:
            try:
                self._file = self._settings.path.open("rb")
            except OSError:
                self._rates({self._settings.name: self._matches})  # so that the first lines have a rate
                raise
            self._file.seek(0, os.SEEK_END if is_first_read else os.SEEK_SET)
            self._count_new_lines(self._file)
        return self._rates({self._settings.name: self._matches})

    def _was_rotated(self, file: BinaryIO) -> bool:
        with suppress(FileNotFoundError):  # Until there is a new file, the old one may still be written.
            return not os.path.samestat(os.fstat(file.fileno()), self._settings.path.stat())
        return False

    def _count_new_lines(self, file: BinaryIO) -> None:
        size = os.fstat(file.fileno()).st_size
        if size < file.tell():
            file.seek(0)
        unread = size - file.tell()
        while unread > 0 and (line := file.readline(MAX_LOG_LINE_BYTES)):
            if not line.endswith(b"\n") and len(line) < MAX_LOG_LINE_BYTES:
                file.seek(-len(line), os.SEEK_CUR)  # It is still being written.
                return
            unread -= len(line)
            self._matches += bool(self._pattern.search(line.decode(errors="replace").rstrip("\r\n")))
