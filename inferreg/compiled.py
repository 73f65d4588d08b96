"""Kernels: compiled on first use, cached on disk, and free of the interpreter lock.

Numba is slow to load, so nothing imports it until a kernel is called.
"""

import threading
from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar

F = TypeVar("F", bound=Callable[..., Any])

_REORDERED = {"reassoc", "contract", "nsz"}  # sums may be taken in any order, so they vectorise
_loading = threading.Lock()
_waiting: list[tuple[Callable[..., Any], Any]] = []  # parts that numba has not yet been told of


def _on_first_call(function: Callable[..., Any], fastmath: Any) -> Callable[..., Any]:
    ready: list[Callable[..., Any]] = []

    @wraps(function)
    def call(*arguments: Any) -> Any:
        if not ready:
            with _loading:
                from inferreg import compiler

                while _waiting:
                    compiler.allow_in_kernels(*_waiting.pop())
                if not ready:  # another thread may have been first
                    ready.append(compiler.cached(function, fastmath))
        return ready[0](*arguments)

    return call


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    return _on_first_call(function, _REORDERED)


def exact_kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """With IEEE rounding kept exactly as written."""
    return _on_first_call(function, False)


def part(function: F) -> F:
    """A function that kernels may call."""
    _waiting.append((function, _REORDERED))
    return function


def exact_part(function: F) -> F:
    _waiting.append((function, False))
    return function


def fma(a: float, b: float, c: float) -> float:
    """a * b + c, rounded once."""
    raise NotImplementedError("Only a kernel can call this.")
