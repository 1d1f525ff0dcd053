"""Hot loops, compiled by numba once and cached on disk."""

import functools
import gc
import logging
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast, overload

import numba
import numpy as np
from numba.core import event
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys

F = TypeVar("F", bound=Callable[..., Any])

log = logging.getLogger(__name__)

int64 = cast(Callable[[Any], int], np.int64)
"""For a kernel's counters. To numba a bare 0 is a type of its own, for which it compiles a callee again."""


@overload
def kernel(function: F, /) -> F: ...
@overload
def kernel(**options: Any) -> Callable[[F], F]: ...
def kernel(function: F | None = None, /, **options: Any) -> F | Callable[[F], F]:
    """`numba.njit`, cached and free of the GIL.

    Give `nogil=False` to one that is called often and is soon done: threads would pass the GIL at each call.
    numba notices a change only in a kernel's own file, so clear the cache after editing a shared one.
    Each way of making an array takes a tenth of a second to compile, so it is often better passed in.
    Prefer the built-in `sum`, `min` and `max` to an array's: loading those imports scipy.linalg.
    """
    if function is None:
        return functools.partial(kernel, **options)
    compiled = numba.njit(**{"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True} | options)(
        function
    )
    try:
        # For a read-only install, numba turns to the user's cache folder by itself.
        compiled._cache = _KernelCache(function)
    except RuntimeError:
        _listener.notice = "Compiling kernels. Set NUMBA_CACHE_DIR to a writable folder to do this only once."
    return cast(F, compiled)


class _KernelCache(FunctionCache):  # type: ignore[misc]
    """numba's cache, which is not a public interface.

    With plain `cache=True`, a process's first kernel loads in 0.34 s instead of 0.04 s, because numba
    first loads its whole compiler and scipy.linalg. That would be paid by every command.
    """

    def load_overload(self, signature: Any, context: Any) -> Any:
        rtsys.initialize(context)
        try:
            return self._load_overload(signature, context)
        except (ImportError, AttributeError):  # An earlier version's cache names a type that has since moved.
            self.flush()
            return None

    def save_overload(self, signature: Any, result: Any) -> None:
        from filelock import FileLock

        # Unlocked, two workers that compile at once can save different signatures under one file name.
        with FileLock(Path(self.cache_path, "kernels.lock")):
            super().save_overload(signature, result)


class _CompileListener(event.Listener):  # type: ignore[misc]
    """Says once that kernels are being compiled, and pauses the collector, which would add a tenth to that.

    numba compiles under one lock, so these calls nest and never overlap.
    """

    def __init__(self) -> None:
        self.notice = "Compiling kernels for this machine; later runs skip this."
        self.given = False
        self.was_collecting: list[bool] = []

    def on_start(self, compiling: Any) -> None:
        self.was_collecting.append(gc.isenabled())
        if compiling.data["dispatcher"].py_func.__module__.startswith("knockon."):
            gc.disable()
            if not self.given:
                self.given = True
                log.info(self.notice)

    def on_end(self, compiling: Any) -> None:
        if self.was_collecting.pop():
            gc.enable()


_listener = _CompileListener()
event.register("numba:compile", _listener)
