"""Kernels: cached on disk, and free of the GIL. Numba is slow to load, so first use imports it."""

import hashlib
import sys
import threading
from collections.abc import Callable
from functools import cache, partial, wraps
from pathlib import Path
from typing import Any, TypeVar

F = TypeVar("F", bound=Callable[..., Any])

# NUMBA_CACHE_DIR, or else the user's cache folder. Never numba's default, beside the source: pip
# would leave those files behind, and their folder would then shadow a later editable install.
_CACHES = "UserProvidedCacheLocator,UserWideCacheLocator"
_REORDERED = {"reassoc", "contract", "nsz"}  # sums may be taken in any order, so they vectorise
_loading = threading.Lock()
_waiting: list[tuple[Callable[..., Any], Any]] = []  # parts that numba has not yet been told of


def kernel(function: Callable[..., Any], fastmath: Any = _REORDERED) -> Callable[..., Any]:
    compiled = cache(partial(_compile, function, fastmath))

    @wraps(function)
    def call(*arguments: Any) -> Any:
        with _loading:
            ready = compiled()
        try:
            return ready(*arguments)
        except Exception:  # no kernel raises, and a damaged cache can raise nearly anything
            _dispatcher(function, fastmath).recompile()  # which only empties the cache
            return ready(*arguments)

    return call


def part(function: F, fastmath: Any = _REORDERED) -> F:
    """A function that kernels may call."""
    _waiting.append((function, fastmath))
    return function


# With IEEE rounding kept exactly as written.
exact_kernel = partial(kernel, fastmath=False)
exact_part = partial(part, fastmath=False)


def fma(a: float, b: float, c: float) -> float:
    """a * b + c, rounded once."""
    raise NotImplementedError("Only a kernel can call this.")


def borrowed(array: Any) -> Any:
    """A view of a kernel's C-contiguous argument, whose slices numba counts no references to.

    The counts are atomic, and outweigh a short loop. The view must not outlive the call.
    """
    return array


@cache
def _numba() -> Any:
    """With `fma` and `borrowed` defined, and a notice that explains the pause while it compiles."""
    import numba
    from numba.core import event
    from numba.extending import intrinsic, overload

    class Notice(event.Listener):
        said = False

        def on_start(self, event: Any) -> None:
            module = event.data["dispatcher"].py_func.__module__ or ""
            if not self.said and module.startswith("inferreg."):
                self.said = True
                print("inferreg: compiling numerical kernels (first use only).", file=sys.stderr)

        def on_end(self, event: Any) -> None:
            pass

    @intrinsic
    def fused(typing: Any, a: Any, b: Any, c: Any) -> Any:
        number = numba.float64
        return number(number, number, number), lambda _, builder, __, args: builder.fma(*args)

    @intrinsic
    def pointer(typing: Any, address: Any) -> Any:
        def cast(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return builder.inttoptr(args[0], context.get_value_type(signature.return_type))

        return numba.types.voidptr(address), cast

    def view(array):  # type: ignore[no-untyped-def]  # numba wants both signatures alike
        return numba.carray(pointer(array.ctypes.data), array.shape, array.dtype)

    event.register("numba:compile", Notice())
    overload(fma)(lambda a, b, c: lambda a, b, c: fused(a, b, c))  # type: ignore[call-arg]
    overload(borrowed, inline="always")(lambda array: view if array.layout == "C" else None)
    return numba


def _dispatcher(function: Callable[..., Any], fastmath: Any) -> Any:
    numba, options = _numba(), {"fastmath": fastmath, "error_model": "numpy", "nogil": True}
    theirs, numba.config.CACHE_LOCATOR_CLASSES = numba.config.CACHE_LOCATOR_CLASSES, _CACHES
    try:
        return numba.njit(cache=True, **options)(function)
    except RuntimeError:  # no cache folder is writable
        return numba.njit(**options)(function)
    finally:
        numba.config.CACHE_LOCATOR_CLASSES = theirs


def _compile(function: Callable[..., Any], fastmath: Any) -> Any:
    # Parts are always inlined. A call could reach any of several copies, each ordering its sums
    # its own way, so the run that compiles would round differently from those that load the cache.
    register = _numba().extending.register_jitable
    while _waiting:
        called, flags = _waiting.pop()
        register(fastmath=flags, forceinline=True, error_model="numpy")(called)
    # Numba watches only a kernel's own file. Its parts and constants must come from the files
    # beside it, which the cache's name stands for.
    files = [Path(__file__), *sorted(Path(function.__code__.co_filename).parent.glob("*.py"))]
    digest = hashlib.sha256(b"".join(file.read_bytes() for file in files if file.exists()))
    function.__qualname__ += "_" + digest.hexdigest()[:12]
    return _dispatcher(function, fastmath)
