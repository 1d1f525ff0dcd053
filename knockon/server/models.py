"""PMML models: those that the configuration binds, and those that were uploaded or trained."""

import asyncio
import logging
import os
import secrets
import time
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path

from msgspec import Struct, structs

from knockon.core.errors import Conflict, InputError
from knockon.core.events import Event
from knockon.core.requests import literal_brackets
from knockon.database import DatabaseError
from knockon.pmml import Model, load_model
from knockon.scoring.models.live import Binding, BoundModel, LiveModels, ModelBinding
from knockon.server.access import Caller, Projects, Quota
from knockon.server.changes import Changes
from knockon.server.state import Records, State

MODELS_FOLDER = "models"
MAX_MODELS = 100
WATCH_FILES_EVERY_S = 2

log = logging.getLogger(__name__)


class ModelRecord(Struct, frozen=True, kw_only=True):
    """It is kept under a key, which is its name unless another project had taken that."""

    name: str
    file: str | None  # in the models folder; None for a model that the configuration names
    kind: str
    inputs: list[str]
    outputs: list[str]
    added: float
    by: str
    scope: tuple[str, ...] | None = None  # the projects' hosts of whoever added it
    binding: Binding | None = None

    def is_seen_by(self, caller: Caller) -> bool:
        return caller.covers(self.scope) and (self.binding is None or caller.covers(self.binding.hosts))


class Models:
    def __init__(
        self,
        state: State,
        folder: Path,
        live: LiveModels,
        raise_events: Callable[[list[Event]], None],
        projects: Projects,
        changes: Changes,
    ) -> None:
        self._uploaded = Records(state, "models", ModelRecord)
        self._configured: dict[str, ModelRecord] = {}
        self._loaded_files: dict[str, tuple[int, ...]] = {}
        self._folder = folder
        self._raise_events = raise_events
        self._quota = Quota[ModelRecord](MAX_MODELS, projects, lambda record: record.scope)
        self._changes = changes
        self.live = live
        self.errors: dict[str, str] = {}  # why a model's latest file is not the one at work
        self.editing = asyncio.Lock()  # held from a look at a record until its change

    @property
    def records(self) -> dict[str, ModelRecord]:
        return self._uploaded | self._configured

    def keys_for(self, caller: Caller) -> dict[str, str]:
        """The models that a caller sees, by what the caller calls them: a project goes by its own names."""
        seen = {key: record.name for key, record in self.records.items() if record.is_seen_by(caller)}
        uses = Counter(seen.values())
        return {key if caller.whole_fleet or uses[name] > 1 else name: key for key, name in seen.items()}

    async def start(self, configured: Sequence[ModelBinding]) -> None:
        for binding in configured:
            await self._load_configured(binding)
        for key, record in self._uploaded.items():
            try:
                if key not in self._configured:
                    self._put_to_work(key, await self._bound(key, record))
            except (InputError, OSError) as error:
                self._report(key, error)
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

    async def add(self, name: str, pmml: bytes, caller: Caller, binding: Binding | None) -> str:
        """Add a model or replace its file, and give its key. Until the new one works, the old one does."""
        unused = f"{name} {secrets.token_hex(4)}" if name in self.records else name
        key = self.keys_for(caller).get(name, unused)
        if old := self._editable(key):
            name, binding = old.name, binding or old.binding
        model = await asyncio.to_thread(load_model, pmml, name=name)
        file = f"{secrets.token_hex(8)}.pmml"
        record = structs.replace(_record(name, model, caller.name, binding), file=file, scope=caller.hosts)
        if not old and not self._quota.admits(record, self._uploaded.values()):
            raise Conflict(f"there are {MAX_MODELS} models already: remove one first")
        try:
            await asyncio.to_thread(_write_durably, self._folder / file, pmml)
            await self._save(key, record)
        except (InputError, OSError, DatabaseError):
            (self._folder / file).unlink(missing_ok=True)
            raise
        self._delete_file(old)
        return key

    async def bind(self, key: str, binding: Binding | None) -> None:
        if record := self._editable(key):
            await self._save(key, structs.replace(record, binding=binding))

    async def remove(self, key: str) -> None:
        record = self._editable(key)
        await self._uploaded.remove(key)
        self._put_to_work(key, None)
        self._delete_file(record)

    def _editable(self, key: str) -> ModelRecord | None:
        if key in self._configured:
            raise Conflict(f"the model {key!r} comes from the server's configuration: change it there")
        return self._uploaded.get(key)

    async def _save(self, key: str, record: ModelRecord) -> None:
        bound = await self._bound(key, record)
        await self._uploaded.put(key, record)
        self._put_to_work(key, bound)

    async def _bound(self, key: str, record: ModelRecord) -> BoundModel | None:
        if record.binding is None or record.file is None:
            return None
        path = self._folder / record.file
        fields = structs.asdict(record.binding)
        fields["hosts"] = tuple(map(literal_brackets, record.binding.hosts))
        binding = ModelBinding(name=record.name, file=path, **fields)
        try:
            bound = await asyncio.to_thread(BoundModel, binding)
        except InputError as error:
            raise InputError(str(error).replace(str(path), record.name)) from error
        bound.binding = structs.replace(binding, name=key)  # Only now: its event is called after its name.
        return bound

    async def _load_configured(self, binding: ModelBinding) -> None:
        self._loaded_files[binding.name] = await asyncio.to_thread(_fingerprint, binding.file)
        bound = await asyncio.to_thread(BoundModel, binding)
        plain = Binding(**{field: getattr(binding, field) for field in Binding.__struct_fields__})
        self._configured[binding.name] = _record(binding.name, bound.model, "configuration", plain)
        self._put_to_work(binding.name, bound)

    def _put_to_work(self, key: str, bound: BoundModel | None) -> None:
        if bound:
            self._raise_events(self.live.put(bound, time.time()))
        elif key in self.live.bound:
            self._raise_events(self.live.remove(key, time.time()))
        self.errors.pop(key, None)
        self._changes.note("models")

    def _report(self, key: str, error: Exception) -> None:
        log.warning("model %r: %s", key, error)
        self.errors[key] = str(error)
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
