"""Where a store lives: a folder or an S3 prefix, with the small documents that lie beside its tables."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import pyarrow as pa
from pyarrow import fs

from knockon.core.errors import InputError, KnockonError


class StoreError(KnockonError):
    """The store could not be reached, read or written. Trying again later may work."""


@cache
def _s3(endpoint: str | None, region: str) -> fs.S3FileSystem:
    # Made once: making another holds the GIL until every request under way has ended.
    return fs.S3FileSystem(endpoint_override=endpoint, region=region, connect_timeout=10, request_timeout=30)


class StoreLocation:
    """Its methods take names below its root, such as `rules.json`."""

    def __init__(self, address: str | Path) -> None:
        address = str(address)
        self.is_local = "://" not in address
        self.delta_options: dict[str, str] = {}
        if self.is_local:
            self.address = self.root = str(Path(address).expanduser().resolve())
            self.filesystem = fs.LocalFileSystem()
            if sign := min(set(self.root) & set("[]|\\"), default=None):
                raise InputError(f"{self.root}: the Delta library cannot use a path with {sign} in it")
        elif address.startswith("s3://"):
            self.address = address.rstrip("/")
            self.root = self.address.removeprefix("s3://")
            endpoint = os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL")
            region = os.environ.get("AWS_REGION") or os.environ.get("AWS_DEFAULT_REGION") or "us-east-1"
            self.filesystem = _s3(endpoint, region)
            self.delta_options = {"AWS_REGION": region}
            if endpoint:
                self.delta_options |= {"AWS_ENDPOINT_URL": endpoint, "AWS_ALLOW_HTTP": "true"}
        else:
            raise InputError(f"{address}: a store is a folder or s3://BUCKET/PREFIX")

    def __reduce__(self) -> tuple[type["StoreLocation"], tuple[str]]:
        return StoreLocation, (self.address,)  # a worker uses its own credentials

    def path(self, name: str) -> str:
        return f"{self.root}/{name}"

    def read(self, name: str) -> bytes | None:
        """A document, or None if there is none."""
        with self.failures("read"):
            try:
                with self.filesystem.open_input_stream(self.path(name)) as stream:
                    return bytes(stream.read())
            except (FileNotFoundError, NotADirectoryError):
                return None

    def write(self, name: str, content: bytes) -> None:
        """Replace a document. A reader sees the old one or the new one, whole."""
        draft = f"{name}.{uuid.uuid4().hex}.draft"
        with self.failures("write to"):
            self.make_folder(name.rpartition("/")[0])
            with self.filesystem.open_output_stream(self.path(draft)) as stream:
                stream.write(content)
            self.sync(draft)
            self.filesystem.move(self.path(draft), self.path(name))
            self.sync(name)

    def delete(self, name: str) -> None:
        with self.failures("write to"):
            self.filesystem.delete_file(self.path(name))

    def listing(self, folder: str) -> list[fs.FileInfo]:
        with self.failures("read"):
            return list(
                self.filesystem.get_file_info(fs.FileSelector(self.path(folder), allow_not_found=True))
            )

    def make_folder(self, name: str) -> None:
        if self.is_local:
            self.filesystem.create_dir(self.path(name))

    def sync(self, *names: str) -> None:
        """Make files and their folders outlast a power cut, as S3 does by itself."""
        if self.is_local:
            folders = {str(folder) for name in names for folder in Path(name).parents}
            for path in (*names, *folders):
                descriptor = os.open(Path(self.root, path), os.O_RDONLY)
                try:
                    os.fsync(descriptor)
                finally:
                    os.close(descriptor)

    @contextmanager
    def failures(self, verb: str) -> Iterator[None]:
        """Turn the errors of deltalake, Arrow and the disk into a `StoreError`."""
        try:
            yield
        except Exception as error:
            # deltalake raises its own errors, and for some I/O failures a bare Exception.
            from_delta = type(error) is Exception or type(error).__module__.endswith("_internal")
            if not from_delta and not isinstance(error, OSError | pa.ArrowException):
                raise
            raise StoreError(f"cannot {verb} the store at {self.address}: {error}") from error
