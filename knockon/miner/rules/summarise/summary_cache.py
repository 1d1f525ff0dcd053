"""Keeps each day's summary on disk, so that a run reads only new days.

Each file says what it was made from, so a stale or damaged one is made anew.
"""

import os
import re
import tempfile
from collections.abc import Collection
from pathlib import Path
from zipfile import BadZipFile

import numpy as np

from knockon.core.errors import InputError

SUMMARIES_VERSION = 3  # raise it whenever the same events would be summarised or screened differently


def read(folder: Path, name: str, fingerprint: str) -> dict[str, np.ndarray] | None:
    """The arrays kept under this name, or None if they are missing, damaged or made from something else."""
    path = folder / f"{name}.npz"
    try:
        with path.open("rb") as file, np.load(file) as stored:
            version = int(stored["version"])
            if version == SUMMARIES_VERSION and stored["fingerprint"] == fingerprint:
                return {key: stored[key] for key in stored.files if key not in ("version", "fingerprint")}
    except (OSError, ValueError, KeyError, EOFError, BadZipFile):
        return None
    if version > SUMMARIES_VERSION:
        raise InputError(f"{path}: a newer knockon wrote this summary; give --summaries another folder")
    return None


def write(folder: Path, name: str, fingerprint: str, arrays: dict[str, np.ndarray]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    descriptor, draft = tempfile.mkstemp(".draft", f"{name}.", folder)
    with os.fdopen(descriptor, "wb") as file:
        np.savez(file, version=SUMMARIES_VERSION, fingerprint=fingerprint, allow_pickle=False, **arrays)
    Path(draft).replace(folder / f"{name}.npz")


def sweep(folder: Path, kind: str, in_use: Collection[str]) -> None:
    """Delete this kind's other files, so that events that have expired do not live on here."""
    for path in folder.glob(f"{kind}-*"):
        ours = re.fullmatch(rf"({kind}--?\d+(?:-\d+)?)\.(npz|\w+\.draft)", path.name)
        if ours and ours[1] not in in_use:
            path.unlink(missing_ok=True)
