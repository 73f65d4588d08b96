"""Numba, as `compiled` uses it."""

import hashlib
import inspect
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from numbers import Number
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

import numba
from numba.core import event
from numba.extending import intrinsic, overload, register_jitable

from inferreg.compiled import fma

# NUMBA_CACHE_DIR, or else the user's cache folder. Never numba's default, beside the source: pip
# would leave those files behind, and their folder would then shadow a later editable install.
_CACHES = "UserProvidedCacheLocator,UserWideCacheLocator"
# Without its runtime, numba counts no references to slices. A kernel then cannot make an array.
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "no_cfunc_wrapper": True, "_nrt": False}
_parts: set[object] = set()


class _CompileNotice(event.Listener):
    """Explains the pause, once, when one of our kernels is not in the cache."""

    said = False

    def on_start(self, event: Any) -> None:
        module = event.data["dispatcher"].py_func.__module__ or ""
        if not self.said and module.startswith("inferreg."):
            self.said = True
            print("inferreg: compiling numerical kernels (first use only).", file=sys.stderr)

    def on_end(self, event: Any) -> None:
        pass


event.register("numba:compile", _CompileNotice())


@intrinsic
def _fused(context: Any, a: Any, b: Any, c: Any) -> Any:
    number = numba.float64
    return number(number, number, number), lambda _, builder, __, args: builder.fma(*args)


@overload(fma)
def _fma(a, b, c):  # type: ignore[no-untyped-def]  # numba wants both signatures alike
    return lambda a, b, c: _fused(a, b, c)


def allow_in_kernels(function: Callable[..., Any], fastmath: Any) -> None:
    """Always inlined. A call could reach any of several copies, each ordering its sums its own way,
    and the run that compiles would then round differently from those that load the cache.
    """
    register_jitable(fastmath=fastmath, forceinline=True, **_OPTIONS)(function)
    _parts.add(function)


def _names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for inner in (item for item in code.co_consts if isinstance(item, CodeType)):
        yield from _names_in(inner)


def _compiled_in(function: Any, seen: set[object]) -> Iterator[bytes]:
    """The files of a function and of the parts that it calls, and the constants that they read."""
    seen.add(function)
    names, scope = list(_names_in(function.__code__)), function.__globals__
    with suppress(OSError):  # there is no source, so there is none to change
        yield Path(function.__code__.co_filename).read_bytes()
    values = [scope[name] for name in names if name in scope]
    modules = [vars(value) for value in values if isinstance(value, ModuleType)]
    for value in (*values, *(own[name] for own in modules for name in names if name in own)):
        if isinstance(value, Number):
            yield repr(value).encode()
        elif inspect.isfunction(value) and value in _parts and value not in seen:
            yield from _compiled_in(value, seen)


def _dispatcher(function: Callable[..., Any], fastmath: Any) -> Any:
    options = {"fastmath": fastmath, **_OPTIONS}
    config: Any = numba.config  # its settings are made at run time
    theirs, config.CACHE_LOCATOR_CLASSES = config.CACHE_LOCATOR_CLASSES, _CACHES
    try:
        return numba.njit(cache=True, nogil=True, **options)(function)
    except RuntimeError:  # no cache folder is writable
        return numba.njit(nogil=True, **options)(function)
    finally:
        config.CACHE_LOCATOR_CLASSES = theirs


def cached(function: Callable[..., Any], fastmath: Any) -> Callable[..., Any]:
    """Numba watches only a kernel's own file, so the cache's name says what else went into it."""
    sources = (*_compiled_in(function, set()), *_compiled_in(_dispatcher, set()))
    function.__qualname__ += "_" + hashlib.sha256(b"".join(sources)).hexdigest()[:12]
    dispatcher = _dispatcher(function, fastmath)

    def call(*arguments: Any) -> Any:
        try:
            return dispatcher(*arguments)
        except Exception:  # no kernel raises, and a damaged cache can raise nearly anything
            _dispatcher(function, fastmath).recompile()  # which only empties the cache
            return dispatcher(*arguments)

    return call
