"""Message types for rosbags: the standard ones, ours, and those that a bag defines."""

import array
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from rosbags.interfaces import Connection, MessageDefinitionFormat, Nodetype
from rosbags.typesys import Stores, get_types_from_idl, get_types_from_msg, get_typestore
from rosbags.typesys.store import Typestore

from pointmac_ros.errors import InputError, one_line, raise_if_interrupted
from pointmac_ros.formats.scan import check_bytes

_PACKAGE = Path(__file__).parents[2]
_DEFINITIONS = (_PACKAGE.parent / "msg", _PACKAGE / "definitions")  # in a checkout; installed
_PACKAGES = ("pointmac_ros", "std_msgs", "sensor_msgs", "geometry_msgs", "visualization_msgs")
_IDL_BREAK = "=" * 80 + "\nIDL: "

Decoder = Callable[[bytes], Any]


def standard_store() -> Typestore:
    """Humble's types, since later distributions put their definitions in the bag. And ours."""
    store = get_typestore(Stores.ROS2_HUMBLE)
    folder = next(f for f in _DEFINITIONS if (f / "CompletedObjects.msg").is_file())
    for path in sorted(folder.glob("*.msg")):
        store.register(get_types_from_msg(path.read_text("utf-8"), f"pointmac_ros/msg/{path.stem}"))
    return store


def decoder_for(connection: Connection, standard: Typestore) -> Decoder:
    kind = connection.msgtype
    store = standard if kind in standard.types else own_store(connection)

    def decode(data: bytes) -> Any:
        check_bytes(len(data))
        try:
            return store.deserialize_cdr(memoryview(data), kind)
        except Exception as error:  # generated code, which lets out whatever it meets
            raise_if_interrupted(error)
            raise InputError(f"it is not a whole {kind}: {one_line(error)}") from error

    return decode


def own_store(connection: Connection) -> Typestore:
    """The types in the definition that the bag holds."""
    text, store = connection.msgdef.data, get_typestore(Stores.EMPTY)
    if not text:
        raise InputError(
            f"it holds no definition of {connection.msgtype}; `ros2 bag convert` to MCAP adds it"
        )
    try:
        if connection.msgdef.format == MessageDefinitionFormat.MSG:
            store.register(get_types_from_msg(text, connection.msgtype))
        else:
            parts = [part.partition("\n")[2] for part in text.split(_IDL_BREAK)[1:]] or [text]
            store.register({k: v for part in parts for k, v in get_types_from_idl(part).items()})
    except Exception as error:
        raise InputError(
            f"its definition of {connection.msgtype} cannot be read: {one_line(error)[:200]}"
        ) from error
    return store


class Classes:
    """A store's classes by their bare names. Like rclpy's, they give every field a default."""

    def __init__(self, store: Typestore, packages: tuple[str, ...] = _PACKAGES) -> None:
        self._store = store
        self._made: dict[str, Any] = {}
        for name in store.types:
            if name.partition("/")[0] in packages:
                setattr(self, name.rpartition("/")[2], self._class(name))

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(f"there is no message type named {name}")

    def _class(self, name: str) -> Any:
        if name not in self._made:
            defaults = {
                field: self._default(kind) for field, kind in self._store.fielddefs[name][1]
            }
            if name == "geometry_msgs/msg/Quaternion":
                defaults["w"] = lambda: 1.0  # rosbags does not keep a definition's defaults

            def fill(message: Any, **given: Any) -> None:
                made = {field: make() for field, make in defaults.items() if field not in given}
                vars(message).update(made, **given)

            methods = {"__init__": fill, "__setattr__": _set_field}
            self._made[name] = type(name, (self._store.types[name],), methods)
        return self._made[name]

    def _default(self, description: Any) -> Callable[[], Any]:
        node, detail = description
        if node == Nodetype.NAME:
            return self._class(detail)
        if node == Nodetype.BASE:
            return str if detail[0] == "string" else int
        item, length = detail[0], detail[1] if node == Nodetype.ARRAY else 0
        if item[0] == Nodetype.BASE and item[1][0] != "string":
            return partial(np.zeros, length, "u1" if item[1][0] in ("byte", "char") else item[1][0])
        make = self._default(item)
        return lambda: [make() for _ in range(length)]


def _set_field(message: Any, name: str, value: Any) -> None:
    """rclpy wants a sequence of numbers as an `array`, and rosbags as NumPy's."""
    vars(message)[name] = np.asarray(value) if isinstance(value, array.array) else value
