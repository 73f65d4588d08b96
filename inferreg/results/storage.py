"""Records to and from strict JSON. Reading builds only our records, and checks each value."""

import base64
import json
import math
import types
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import MISSING, fields, is_dataclass
from functools import cache
from typing import Any, get_args, get_origin, get_type_hints

import numpy as np

from inferreg.arrays import Array
from inferreg.data.design.group_effects import GroupTable
from inferreg.notes import InferregError
from inferreg.results.output import PathLike
from inferreg.results.records import FORMAT_VERSION, Results
from inferreg.results.upgrade import completed, upgrade

_MOST_UNPACKED = 1_000  # values in an array of groups' effects


def plain(value: Any) -> Any:
    """JSON's own types, with null for any number that is not finite."""
    if value is None or type(value) in (str, int, bool):
        return value
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else None
    if isinstance(value, np.ndarray):
        return value.tolist() if np.isfinite(value).all() else plain(value.tolist())
    if isinstance(value, np.generic):
        return plain(value.item())
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if is_dataclass(value):
        record: Any = type(value)
        written = _packed if record is GroupTable else plain
        return {name: written(getattr(value, name)) for name in _fields(record)}
    return value


def _packed(value: Any) -> Any:
    """A large array, without loss. Its bytes are sorted by their place, so like ones compress."""
    if not isinstance(value, np.ndarray) or value.size <= _MOST_UNPACKED:
        return plain(value)
    planes = np.ascontiguousarray(value, "<f8").reshape(len(value), -1).view(np.uint8).T
    packed = base64.b64encode(zlib.compress(planes.tobytes(), 1))
    return {"shape": list(value.shape), "packed": packed.decode()}


def _unpacked(shape: list[int], packed: str) -> Array:
    content = zlib.decompressobj().decompress(base64.b64decode(packed), 8 * math.prod(shape) + 1)
    planes = np.frombuffer(content, np.uint8).reshape(-1, shape[0])
    return np.ascontiguousarray(planes.T).view("<f8").reshape(shape)


@cache
def _fields(record: type) -> dict[str, tuple[Any, bool]]:
    """Each field's type, and whether it is required."""
    hints = get_type_hints(record)
    required = {f.name for f in fields(record) if f.default is f.default_factory is MISSING}
    return {f.name: (hints[f.name], f.name in required) for f in fields(record)}


def _built(kind: Any, value: Any) -> Any:
    if kind is float and (value is None or type(value) in (int, float)):
        return math.nan if value is None else float(value)
    if type(value) is kind:
        return value
    origin, args = get_origin(kind), get_args(kind)
    if origin is types.UnionType:
        return None if value is None else _built(args[0], value)
    if origin is np.ndarray and isinstance(value, list):
        return np.array(value, dtype=np.float64)
    if origin is np.ndarray and isinstance(value, dict):
        return _unpacked(**value)
    if origin in (list, tuple) and isinstance(value, list):
        return origin(_built(args[0], item) for item in value)
    if origin is dict and isinstance(value, dict):
        return {key: _built(args[1], item) for key, item in value.items()}
    if isinstance(kind, type) and is_dataclass(kind) and isinstance(value, dict):
        parts = {}
        for name, (part, required) in _fields(kind).items():
            if name in value:
                parts[name] = _built(part, value[name])
            elif required:
                raise ValueError(f"'{name}' is missing")
        return kind(**parts)
    raise ValueError(f"{str(value)[:40]!r} is not a valid {getattr(kind, '__name__', 'value')}")


def as_saved(results: Results) -> Results:
    """Exactly what a saved copy would load as, so that both give the same report."""
    return _built(Results, plain(results))


def to_json(results: Results) -> str:
    """One line for each top-level key: the arrays within would be unreadable either way."""
    parts = plain(results).items()
    lines = (f" {json.dumps(key)}: {json.dumps(value, allow_nan=False)}" for key, value in parts)
    return "{\n" + ",\n".join(lines) + "\n}\n"


_DAMAGE = (ValueError, TypeError, LookupError, AttributeError, ArithmeticError, RecursionError)


@contextmanager
def damage_in(path: PathLike | None) -> Iterator[None]:
    """Parts of an edited file can be valid alone and yet not fit together; None is no file."""
    try:
        yield
    except (*_DAMAGE, zlib.error) as error:
        if path is None or isinstance(error, InferregError):
            raise
        raise InferregError(f"'{path}' is damaged: {error}. Save the results again.") from error


def from_json(content: bytes, path: PathLike) -> Results:
    try:
        document = json.loads(content)
    except (ValueError, RecursionError) as error:
        remedy = "It may be truncated: save the results again."
        raise InferregError(f"'{path}' is not complete JSON ({error}). {remedy}") from None
    version = document.get("format_version") if isinstance(document, dict) else None
    if type(version) is not int or version < 1:
        hint = "--json and to_json make one."
        raise InferregError(f"'{path}' is not an inferreg results file. {hint}")
    if version > FORMAT_VERSION:
        raise InferregError(
            f"'{path}' has format version {version}, which is newer than this inferreg reads "
            f"({FORMAT_VERSION}). Upgrade inferreg."
        )
    with damage_in(path):
        upgrade(document)
        return completed(_built(Results, document))
