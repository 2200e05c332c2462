"""Serialization of matrices, model parameters and lists as .npz, without pickle: a JSON manifest and plain arrays."""

import json
import sys
from collections.abc import Callable, Mapping
from dataclasses import fields, is_dataclass
from functools import cache
from typing import IO, Any

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_array

from ntl_tasks.common.arrays import to_string_array
from ntl_tasks.errors import NtlError

# Reading constructs only the dataclasses and named tuples of these packages, which do no I/O.
_RECORD_PACKAGES = tuple(
    f"ntl_tasks.{name}." for name in ("common", "data", "text", "neighbors", "ranking", "models", "serving")
)


def write_npz(value: object, file: IO[bytes]) -> None:
    """Raise NtlError, with its path in `value`, for a part that `read_npz` could not restore."""
    arrays: dict[int, tuple[str, Any]] = {}
    manifest = np.frombuffer(json.dumps(_encode_value(value, "artifact", arrays)).encode(), np.uint8)
    np.savez(file, allow_pickle=False, manifest=manifest, **dict(arrays.values()))


def read_npz(file: IO[bytes]) -> Any:
    if isinstance(archive := np.load(file, allow_pickle=False), np.ndarray):
        raise ValueError("The file is not an .npz archive.")
    with archive:
        return _decode_value(json.loads(archive["manifest"].tobytes()), cache(archive.__getitem__))


def _encode_value(value: Any, path: str, arrays: dict[int, tuple[str, Any]]) -> list[Any]:
    """Return the manifest entry of `value`. Its arrays are added to `arrays` by id(), so a shared one is stored once.

    Not a closure of `write_npz`: a recursive closure is a reference cycle, which would keep the arrays alive.
    """

    def add_array(array: np.ndarray) -> str:
        return arrays.setdefault(id(array), (str(len(arrays)), array))[0]

    match value:
        case np.ndarray() if value.dtype.hasobject:
            raise NtlError(f"{path} is an array of dtype {value.dtype}, which cannot be stored without pickle.")
        case np.ndarray() if value.size > 1 and not any(value.strides):
            return ["broadcast", add_array(np.asarray(value.flat[0])), value.shape]
        case np.ndarray():
            return ["array", add_array(value)]
        case np.generic():
            return ["scalar", add_array(np.asarray(value))]
        case None | bool() | int() | float() | str():
            return ["json", value]
        case csr_array():
            return ["csr", _encode_value((value.data, value.indices, value.indptr), path, arrays), value.shape]
        case pa.StringArray() | pa.LargeStringArray():
            batch = pa.record_batch([to_string_array(value)], ["text"])
            return ["strings", add_array(np.frombuffer(batch.serialize(), np.uint8))]
        case tuple() if type(value) is tuple:
            return ["tuple", [_encode_value(item, f"{path}[{index}]", arrays) for index, item in enumerate(value)]]
        case Mapping() if all(isinstance(key, str) for key in value):
            return ["dict", {key: _encode_value(item, f"{path}[{key!r}]", arrays) for key, item in value.items()}]
        case _ if _is_allowed_record(cls := type(value)):
            names = getattr(cls, "_fields", None) or [field.name for field in fields(value)]
            members = {name: _encode_value(getattr(value, name), f"{path}.{name}", arrays) for name in names}
            return ["record", cls.__module__, cls.__name__, ["dict", members]]
    raise NtlError(
        f"{path} is a {type(value).__name__} that cannot be stored without pickle. Use NumPy arrays, csr_array, "
        "Arrow string arrays, numbers, strings, None, and tuples and dicts (with str keys) of those."
    )


def _decode_value(entry: list[Any], get_array: Callable[[str], Any]) -> Any:
    match entry:
        case ["array", name]:
            return get_array(name)
        case ["broadcast", name, shape]:
            return np.broadcast_to(get_array(name), shape)
        case ["scalar", name]:
            return get_array(name)[()]
        case ["json", value]:
            return value
        case ["csr", members, shape]:
            return csr_array(_decode_value(members, get_array), shape=tuple(shape))
        case ["strings", name]:
            return pa.ipc.read_record_batch(pa.py_buffer(get_array(name)), pa.schema({"text": pa.large_string()}))[0]
        case ["tuple", items]:
            return tuple(_decode_value(item, get_array) for item in items)
        case ["dict", items]:
            return {key: _decode_value(item, get_array) for key, item in items.items()}
        case ["record", module, name, members]:
            cls: Any = getattr(sys.modules.get(module), name, None)  # imports nothing
            if _is_allowed_record(cls):
                return cls(**_decode_value(members, get_array))
    raise ValueError("The manifest has an unknown entry, or a class that is not allowed.")


def _is_allowed_record(cls: Any) -> bool:
    return (is_dataclass(cls) or hasattr(cls, "_fields")) and cls.__module__.startswith(_RECORD_PACKAGES)
