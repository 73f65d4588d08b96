"""Numba kernels: compiled on first use, cached on disk, and free of the interpreter lock."""

import sys
from collections.abc import Callable
from typing import Any

import numba
from numba.core import event

# NUMBA_CACHE_DIR, or else the user's cache folder. Never numba's default, beside the source: pip
# would leave those files behind, and their folder would then shadow a later editable install.
_CACHES = "UserProvidedCacheLocator,UserWideCacheLocator"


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


def _compile(function: Callable[..., Any], **options: Any) -> Callable[..., Any]:
    options |= {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
    config: Any = numba.config  # its settings are made at run time
    theirs, config.CACHE_LOCATOR_CLASSES = config.CACHE_LOCATOR_CLASSES, _CACHES
    try:
        return numba.njit(cache=True, **options)(function)
    except RuntimeError:  # no cache folder is writable
        return numba.njit(**options)(function)
    finally:
        config.CACHE_LOCATOR_CLASSES = theirs


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile with sums free to be reordered, so that they vectorise."""
    return _compile(function, fastmath={"reassoc", "contract", "nsz"})


def exact_kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile with IEEE rounding kept exactly as written."""
    return _compile(function, fastmath=False)
