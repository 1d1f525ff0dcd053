"""Scoring PMML models.

`reading` parses the file. `compiling` turns a model's fields, transformations, family (one of `families`),
targets and outputs into the steps of one program. `running` applies those steps to one row or to thousands,
so each rule of the specification is written once.
"""

import gc
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path

import knockon.pmml.families  # noqa: F401 (registers them)
from knockon.core.errors import InputError
from knockon.pmml.compiling.compiler import FAMILIES, compile_model
from knockon.pmml.compiling.dictionary import Dictionary
from knockon.pmml.compiling.expressions import evaluate
from knockon.pmml.compiling.scope import Scope
from knockon.pmml.model import Model, Stream
from knockon.pmml.reading.datatypes import Field
from knockon.pmml.reading.document import Element, ModelError, parse_document
from knockon.pmml.verification import verify

__all__ = ["Field", "Model", "Stream", "load_model"]

MAX_BYTES = 1 << 29
OLDEST, NEWEST = (3, 0), (4, 4)
_STACK_DEPTH = 4000


def load_model(source: str | PathLike[str] | bytes, name: str | None = None) -> Model:
    """Load a PMML file, or its bytes. Anything that cannot be scored exactly raises an InputError."""
    name = name or ("the model" if isinstance(source, bytes) else str(source))
    try:
        with _room_to_compile():
            return _compile(parse_document(_read(source)))
    except ModelError as error:
        raise InputError(f"{name}: {error}") from None
    except RecursionError:
        raise InputError(f"{name}: its expressions are nested too deeply") from None


def _compile(root: Element) -> Model:
    _check_version(root)
    element, dictionary = _first_model(root), Dictionary(root)
    scope = Scope(dictionary, dictionary.program, evaluate)
    scope.define(root.all("TransformationDictionary"))
    compiled = compile_model(element, scope)
    extensions = {
        entry.get("name") or "": entry.get("value") or "" for entry in root.within("Header", "Extension")
    }
    model = Model(element.tag, dictionary, compiled.targets(element) | compiled.scope.results, extensions)
    verification = element.find("ModelVerification")
    if verification:
        verification.set_aside()
    for part in (element, *root.all("DataDictionary", "TransformationDictionary")):
        part.refuse_what_is_unread()
    if verification:
        verify(model, verification, element.within("MiningSchema", "MiningField"))
    return model


def _check_version(root: Element) -> None:
    if root.tag != "PMML":
        root.refuse("is not the root of a PMML file")
    stated = re.match(r"\s*(\d{1,9})(?:\.(\d{1,9}))?", root.get("version") or "")
    if stated and not OLDEST <= (int(stated[1]), int(stated[2] or 0)) <= NEWEST:
        root.refuse(f"has version {root['version']}; knockon reads 3.0 to 4.4")


def _first_model(root: Element) -> Element:
    """The first that is meant for scoring. Those of our own kinds stand in an Extension."""
    models = [child for child in root.children if child.find("MiningSchema")]
    models += [child for extension in root.all("Extension") for child in extension.all(*FAMILIES)]
    if not models:
        root.refuse("holds no model")
    model = next((model for model in models if model.flag("isScorable", True)), models[0])
    if model.tag not in FAMILIES:
        model.refuse("is not supported")
    return model


def _read(source: str | PathLike[str] | bytes) -> bytes:
    if not isinstance(source, bytes):
        if Path(source).is_dir():
            raise ModelError("this is a folder, not a PMML file")
        with Path(source).open("rb") as file:
            source = file.read(MAX_BYTES + 1)
    if len(source) > MAX_BYTES:
        raise ModelError(f"it is larger than the limit of {MAX_BYTES >> 20} MiB")
    return source


@contextmanager
def _room_to_compile() -> Iterator[None]:
    """Allow the calls that nested models take, and stop the collector from scanning millions of elements."""
    collects, depth = gc.isenabled(), sys.getrecursionlimit()
    gc.disable()
    sys.setrecursionlimit(max(depth, _STACK_DEPTH))
    try:
        yield
    finally:
        if depth < _STACK_DEPTH:
            sys.setrecursionlimit(depth)
        if collects:
            gc.enable()
