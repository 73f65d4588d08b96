"""Numba, as `compiled` uses it."""

import sys
from collections.abc import Callable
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


def cached(function: Callable[..., Any], fastmath: Any) -> Callable[..., Any]:
    options = {"fastmath": fastmath, **_OPTIONS}
    config: Any = numba.config  # its settings are made at run time
    theirs, config.CACHE_LOCATOR_CLASSES = config.CACHE_LOCATOR_CLASSES, _CACHES
    try:
        return numba.njit(cache=True, nogil=True, **options)(function)
    except RuntimeError:  # no cache folder is writable
        return numba.njit(nogil=True, **options)(function)
    finally:
        config.CACHE_LOCATOR_CLASSES = theirs
