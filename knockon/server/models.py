"""PMML models: those that the configuration binds, and those that were uploaded or trained."""

import asyncio
import logging
import secrets
import time
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import Struct, structs

from knockon.core.errors import Conflict, InputError, NotFound
from knockon.core.events import Event
from knockon.database import DatabaseError
from knockon.scoring.models.bindings import Binding, ModelBinding
from knockon.scoring.models.live import LiveModels
from knockon.server.access import Caller, Projects, Quota
from knockon.server.changes import Changes
from knockon.server.state import Records, State

if TYPE_CHECKING:
    from knockon.pmml import Model
    from knockon.scoring.models.bound import BoundModel

MAX_MODELS = 100
WATCH_FILES_EVERY_S = 2

log = logging.getLogger(__name__)


class ModelRecord(Struct, frozen=True, kw_only=True):
    """It is kept under a key, which is its name unless another project had taken that."""

    name: str
    file: str | None  # among the state's blobs; None for a model that the configuration names
    kind: str
    inputs: list[str]
    outputs: list[str]
    added: float
    by: str
    scope: tuple[str, ...] | None = None  # the projects' hosts of whoever added it
    binding: Binding | None = None
    within_s: float | None = None  # how far ahead it looks, if it is a forecast from a job

    def is_seen_by(self, caller: Caller) -> bool:
        return caller.covers(self.scope) and (self.binding is None or caller.covers(self.binding.hosts))


class Models:
    def __init__(
        self,
        state: State,
        live: LiveModels,
        raise_events: Callable[[list[Event]], None],
        projects: Projects,
        changes: Changes,
    ) -> None:
        self._uploaded = Records(state, "models", ModelRecord)
        self._configured: dict[str, ModelRecord] = {}
        self._loaded_files: dict[str, tuple[int, ...]] = {}
        self._blobs = state.blobs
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
            except (InputError, NotFound, OSError) as error:
                self._report(key, error)
        for name in self.live.names() - self.live.bound.keys():
            self._raise_events(self.live.remove(name, time.time()))

    async def watch_files(self, configured: Sequence[ModelBinding]) -> None:
        """Load a configured model again when its file changes."""
        while True:
            await asyncio.sleep(WATCH_FILES_EVERY_S)
            for binding in configured:
                try:
                    if await asyncio.to_thread(_stamp, binding.file) != self._loaded_files[binding.name]:
                        await self._load_configured(binding)
                        log.info("model %r: loaded its new file", binding.name)
                except (InputError, OSError) as error:
                    self._report(binding.name, error)

    async def add(
        self, name: str, pmml: bytes, caller: Caller, binding: Binding | None, within_s: float | None = None
    ) -> str:
        """Add a model or replace its file, and give its key. Until the new one works, the old one does.

        `binding` is for a model that has none yet.
        """
        unused = f"{name} {secrets.token_hex(4)}" if name in self.records else name
        key = self.keys_for(caller).get(name, unused)
        if old := self._editable(key):
            name, binding = old.name, old.binding or binding
        model = await asyncio.to_thread(_load, pmml, name)
        file = f"{secrets.token_hex(8)}.pmml"
        record = structs.replace(
            _record(name, model, caller.name, binding), file=file, scope=caller.hosts, within_s=within_s
        )
        if not old and not self._quota.admits(record, self._uploaded.values()):
            raise Conflict(f"there are {MAX_MODELS} models already: remove one first")
        try:
            await self._blobs.put(f"models/{file}", pmml)
            await self._save(key, record)
        except (InputError, OSError, DatabaseError):
            await self._delete_file(record)
            raise
        await self._delete_file(old)
        return key

    async def bind(self, key: str, binding: Binding | None) -> None:
        if record := self._editable(key):
            await self._save(key, structs.replace(record, binding=binding))

    async def remove(self, key: str) -> None:
        record = self._editable(key)
        await self._uploaded.remove(key)
        self._put_to_work(key, None)
        await self._delete_file(record)

    def _editable(self, key: str) -> ModelRecord | None:
        if key in self._configured:
            raise Conflict(f"the model {key!r} comes from the server's configuration: change it there")
        return self._uploaded.get(key)

    async def _save(self, key: str, record: ModelRecord) -> None:
        bound = await self._bound(key, record)
        await self._uploaded.put(key, record)
        self._put_to_work(key, bound)

    async def _bound(self, key: str, record: ModelRecord) -> "BoundModel | None":
        if record.binding is None or record.file is None:
            return None
        path = await self._blobs.file(f"models/{record.file}")
        fields = structs.asdict(record.binding)
        binding = ModelBinding(name=record.name, file=path, **fields)
        try:
            bound = await asyncio.to_thread(_bind, binding)
        except InputError as error:
            raise InputError(str(error).replace(str(path), record.name)) from error
        bound.binding = structs.replace(binding, name=key)  # Only now: its event is called after its name.
        return bound

    async def _load_configured(self, binding: ModelBinding) -> None:
        self._loaded_files[binding.name] = await asyncio.to_thread(_stamp, binding.file)
        bound = await asyncio.to_thread(_bind, binding)
        plain = Binding(**{field: getattr(binding, field) for field in Binding.__struct_fields__})
        self._configured[binding.name] = _record(binding.name, bound.model, "configuration", plain)
        self._put_to_work(binding.name, bound)

    def _put_to_work(self, key: str, bound: "BoundModel | None") -> None:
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

    async def _delete_file(self, record: ModelRecord | None) -> None:
        if record and record.file:
            with suppress(DatabaseError):  # It only takes up room.
                await self._blobs.remove(f"models/{record.file}")


def _load(pmml: bytes, name: str) -> "Model":
    from knockon.pmml import load_model  # It loads numba, which a server without models does not need.

    return load_model(pmml, name=name)


def _bind(binding: ModelBinding) -> "BoundModel":
    from knockon.scoring.models.bound import BoundModel

    return BoundModel(binding)


def _record(name: str, model: "Model", by: str, binding: Binding | None) -> ModelRecord:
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


def _stamp(path: Path) -> tuple[int, ...]:
    try:
        status = path.stat()
    except OSError:
        return ()
    return status.st_ino, status.st_size, status.st_mtime_ns
