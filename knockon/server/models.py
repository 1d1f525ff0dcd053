"""PMML models: those that the configuration binds, and those that were uploaded or trained."""

import asyncio
import logging
import os
import secrets
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from msgspec import Struct, structs

from knockon.core.errors import InputError
from knockon.core.events import Event
from knockon.core.requests import literal_brackets
from knockon.scoring.live.models import Binding, BoundModel, LiveModels, ModelBinding
from knockon.scoring.pmml import Model, load_model
from knockon.server.access import Refused
from knockon.server.changes import Changes
from knockon.server.state import Shelf, State

MODELS_FOLDER = "models"
MAX_MODELS = 100
WATCH_FILES_EVERY_S = 2

log = logging.getLogger(__name__)


class ModelRecord(Struct, frozen=True, kw_only=True):
    name: str
    file: str | None  # in the models folder; None for a model that the configuration names
    kind: str
    inputs: list[str]
    outputs: list[str]
    added: float
    by: str
    scope: tuple[str, ...] | None = None  # the projects' hosts of whoever added it
    binding: Binding | None = None


class Models:
    def __init__(
        self,
        state: State,
        folder: Path,
        live: LiveModels,
        raise_events: Callable[[list[Event]], None],
        changes: Changes,
    ) -> None:
        self._uploaded = Shelf(state, "models", ModelRecord)
        self._configured: dict[str, ModelRecord] = {}
        self._loaded_files: dict[str, tuple[int, ...]] = {}
        self._folder = folder
        self._raise_events = raise_events
        self._changes = changes
        self.live = live
        self.errors: dict[str, str] = {}  # why a model's latest file is not the one at work
        self.editing = asyncio.Lock()  # held from a look at a record until its change

    @property
    def records(self) -> dict[str, ModelRecord]:
        return self._uploaded | self._configured

    async def start(self, configured: Sequence[ModelBinding]) -> None:
        for binding in configured:
            await self._load_configured(binding)
        for name, record in self._uploaded.items():
            try:
                if name not in self._configured:
                    self._put_to_work(name, await self._bound(record))
            except (InputError, OSError) as error:
                self._report(name, error)
        for name in self.live.names() - self.live.bound.keys():
            self._raise_events(self.live.remove(name, time.time()))

    async def watch_files(self, configured: Sequence[ModelBinding]) -> None:
        """Load a configured model again when its file changes."""
        while True:
            await asyncio.sleep(WATCH_FILES_EVERY_S)
            for binding in configured:
                try:
                    if (
                        await asyncio.to_thread(_fingerprint, binding.file)
                        != self._loaded_files[binding.name]
                    ):
                        await self._load_configured(binding)
                        log.info("model %r: loaded its new file", binding.name)
                except (InputError, OSError) as error:
                    self._report(binding.name, error)

    async def add(
        self, name: str, pmml: bytes, by: str, scope: tuple[str, ...] | None, binding: Binding | None
    ) -> ModelRecord:
        """Add a model or replace its file. Until the new one is known to work, the old one does."""
        old = self._editable(name)
        if old is None and len(self._uploaded) >= MAX_MODELS:
            raise Refused(f"there are {MAX_MODELS} models already: remove one first", 409)
        model = await asyncio.to_thread(load_model, pmml, name=name)
        file = f"{secrets.token_hex(8)}.pmml"
        record = structs.replace(_record(name, model, by, binding), file=file, scope=scope)
        try:
            await asyncio.to_thread(_write_durably, self._folder / file, pmml)
            await self._save(record)
        except (InputError, OSError):
            (self._folder / file).unlink(missing_ok=True)
            raise
        self._delete_file(old)
        return record

    async def bind(self, name: str, binding: Binding | None) -> None:
        if record := self._editable(name):
            await self._save(structs.replace(record, binding=binding))

    async def remove(self, name: str) -> None:
        record = self._editable(name)
        await self._uploaded.remove(name)
        self._put_to_work(name, None)
        self._delete_file(record)

    def _editable(self, name: str) -> ModelRecord | None:
        if name in self._configured:
            raise Refused(f"the model {name!r} comes from the server's configuration: change it there", 409)
        return self._uploaded.get(name)

    async def _save(self, record: ModelRecord) -> None:
        bound = await self._bound(record)
        await self._uploaded.put(record.name, record)
        self._put_to_work(record.name, bound)

    async def _bound(self, record: ModelRecord) -> BoundModel | None:
        if record.binding is None or record.file is None:
            return None
        path = self._folder / record.file
        fields = structs.asdict(record.binding)
        fields["hosts"] = tuple(map(literal_brackets, record.binding.hosts))
        binding = ModelBinding(name=record.name, file=path, **fields)
        try:
            return await asyncio.to_thread(BoundModel, binding)
        except InputError as error:
            raise InputError(str(error).replace(str(path), record.name)) from error

    async def _load_configured(self, binding: ModelBinding) -> None:
        self._loaded_files[binding.name] = await asyncio.to_thread(_fingerprint, binding.file)
        bound = await asyncio.to_thread(BoundModel, binding)
        plain = Binding(**{field: getattr(binding, field) for field in Binding.__struct_fields__})
        self._configured[binding.name] = _record(binding.name, bound.model, "configuration", plain)
        self._put_to_work(binding.name, bound)

    def _put_to_work(self, name: str, bound: BoundModel | None) -> None:
        if bound:
            self._raise_events(self.live.put(bound, time.time()))
        elif name in self.live.bound:
            self._raise_events(self.live.remove(name, time.time()))
        self.errors.pop(name, None)
        self._changes.note("models")

    def _report(self, name: str, error: Exception) -> None:
        log.warning("model %r: %s", name, error)
        self.errors[name] = str(error)
        self._changes.note("models")

    def _delete_file(self, record: ModelRecord | None) -> None:
        if record and record.file:
            (self._folder / record.file).unlink(missing_ok=True)


def _record(name: str, model: Model, by: str, binding: Binding | None) -> ModelRecord:
    inputs, outputs = ([field.name for field in fields] for fields in (model.inputs, model.outputs))
    return ModelRecord(
        name=name,
        file=None,
        kind=model.kind,
        inputs=inputs,
        outputs=outputs,
        added=time.time(),
        by=by,
        binding=binding,
    )


def _fingerprint(path: Path) -> tuple[int, ...]:
    try:
        status = path.stat()
    except OSError:
        return ()
    return status.st_ino, status.st_size, status.st_mtime_ns


def _write_durably(path: Path, content: bytes) -> None:
    path.parent.mkdir(exist_ok=True)
    with path.open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
