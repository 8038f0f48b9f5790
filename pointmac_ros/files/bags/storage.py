"""Opening a bag, and writing a copy of it that appears whole or not at all."""

import re
import sqlite3
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Final

from rosbags.interfaces import Connection
from rosbags.rosbag2 import CompressionFormat, CompressionMode, Reader, StoragePlugin, Writer
from rosbags.typesys.store import Typestore

from pointmac_ros.atomic import drafting
from pointmac_ros.errors import InputError, one_line, raise_if_interrupted
from pointmac_ros.formats.scan import check_bytes

_STORAGES = {".mcap": StoragePlugin.MCAP, ".db3": StoragePlugin.SQLITE3}
_VERSION: Final = 8  # Humble cannot read the QoS of version 9
_NO_HASH = "RIHS00_" + 64 * "0"  # version 0 is ROS's "unset"
_DAMAGED = "it cannot be read as a ROS 2 bag"

Entry = tuple[Connection, int, bytes]
"""A message's connection, when it was recorded in nanoseconds, and its bytes."""


@contextmanager
def opened(path: Path) -> Iterator[Reader]:
    if _storage_of(path) == StoragePlugin.SQLITE3:
        _check_for_sqlite(path)
    try:
        reader = Reader(path)
        reader.open()
    except Exception as error:  # rosbags lets out whatever its parsers raise
        raise_if_interrupted(error)
        repair = "if its recording was cut short, `mcap recover` or `ros2 bag reindex` may help"
        if isinstance(error, KeyError):  # rosbag2 writes "unknown" where it finds no definition
            repair = "if a topic was recorded with no definition, drop it with `ros2 bag convert`"
        raise InputError(f"{_DAMAGED} ({one_line(error)}); {repair}") from error
    try:
        for storage in getattr(reader.storage, "storages", [reader.storage]):
            for chunk in getattr(storage, "chunks", ()):  # each is unpacked whole
                check_bytes(chunk.uncompressed_size, "has a chunk of")
        yield reader
    finally:
        reader.close()


def entries(reader: Reader, connections: Collection[Connection]) -> Iterator[Entry]:
    """In the order of recording. Several may be read at once, each at its own pace."""
    try:
        yield from reader.messages(connections) if connections else ()
    except Exception as error:
        raise DamagedBagError(f"{_DAMAGED}, part of the way through: {one_line(error)}") from error


class DamagedBagError(InputError):
    """Unlike a bad message, it ends the work: a copy would lack what follows."""


class Copy:
    """A bag being written, with every connection of another."""

    def __init__(self, writer: Writer, original: Reader, store: Typestore) -> None:
        self._writer, self._copies = writer, {}
        for connection in original.connections:
            twins = [c for c in writer.connections if _identity(c) == _identity(connection)]
            self._copies[connection.id] = twins[0] if twins else self._like(connection, store)

    def keep(self, entry: Entry) -> None:
        connection, time, data = entry
        self._writer.write(self._copies[connection.id], time, data)

    def add_topic(self, topic: str, kind: str, store: Typestore) -> Connection:
        return self._writer.add_connection(topic, kind, typestore=store)

    def write(self, connection: Connection, time: int, data: memoryview) -> None:
        self._writer.write(connection, time, data)

    def _like(self, connection: Connection, store: Typestore) -> Connection:
        writer, kind, text = self._writer, connection.msgtype, connection.msgdef.data
        ext: Any = connection.ext
        if not text and not connection.digest and kind in store.types:
            described: dict[str, Any] = {"typestore": store}
        else:
            described = {"msgdef": text, "rihs01": connection.digest or _NO_HASH}
            if not text and writer.storage_plugin == StoragePlugin.SQLITE3:
                writer.added_types.add(kind)  # an empty definition would claim it has no fields
        copy = writer.add_connection(
            connection.topic,
            kind,
            serialization_format=ext.serialization_format,
            offered_qos_profiles=ext.offered_qos_profiles,
            **described,
        )
        if copy.digest == _NO_HASH:  # rosbags demands a hash, and its reader would check this one
            copy = writer.connections[-1] = copy._replace(digest="")
        return copy


@contextmanager
def copying(source: Path, original: Reader, target: Path, store: Typestore) -> Iterator[Copy]:
    """`target` is a bag's folder, in the source's storage, or else one .mcap or .db3 file."""
    single = target.suffix in _STORAGES
    storage = _STORAGES[target.suffix] if single else _storage_of(source)
    if storage == StoragePlugin.SQLITE3:
        _check_for_sqlite(target)
    with drafting(target) as draft:
        folder = draft.with_name("bag") if single else draft
        writer = Writer(folder, version=_VERSION, storage_plugin=storage)
        if storage == StoragePlugin.MCAP:
            writer.set_compression(CompressionMode.STORAGE, CompressionFormat.ZSTD)
        if not isinstance(custom := original.storage.metadata.custom or {}, dict):
            raise InputError("the custom_data in its metadata.yaml must be names with values")
        for key, value in custom.items():
            writer.set_custom_data(key, str(value))
        try:
            with writer:
                yield Copy(writer, original, store)
        except sqlite3.Error as error:  # as on a full disk
            raise OSError(f"{target} could not be written: {error}") from error
        if single:
            (folder / f"bag{target.suffix}").rename(draft)


def _storage_of(path: Path) -> StoragePlugin:
    names = [item.name for item in path.iterdir()] if path.is_dir() else [path.name]
    sqlite = any(name.endswith((".db3", ".db3.zstd")) for name in names)
    return StoragePlugin.SQLITE3 if sqlite else StoragePlugin.MCAP


def _check_for_sqlite(path: Path) -> None:
    """rosbags hands SQLite the path as a URI, unquoted, so it would open some other file."""
    if found := re.search(r"[?#]|%[0-9a-fA-F]{2}", str(path)):
        raise InputError(f"the path of an SQLite bag cannot hold {found[0]!r}, as {path} does")


def _identity(connection: Connection) -> tuple[object, ...]:
    return connection.topic, connection.msgtype, connection.ext


def earlier_parts(path: Path) -> list[Path]:
    """rosbag2 numbers the files of a split recording, as in run_0.mcap and run_1.mcap."""

    def place(file: Path) -> tuple[str, int]:
        found = re.fullmatch(r"(.*)_(\d+)(\.mcap|\.db3)", file.name)
        return (found[1] + found[3], int(found[2])) if found and file.is_file() else ("", 0)

    name, number = place(path)
    others = path.parent.iterdir() if number else ()
    return sorted((p for p in others if place(p)[0] == name and place(p)[1] < number), key=place)
