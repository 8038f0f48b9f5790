"""Small real bags, written with rosbags."""

from dataclasses import is_dataclass
from types import SimpleNamespace

import numpy as np
import pytest
from feeds import header, vector

from pointmac_ros.geometry.poses import quaternion_of

pytest.importorskip("rosbags", reason="bags need the tools extra")
from rosbags.highlevel import AnyReader
from rosbags.interfaces import Nodetype
from rosbags.rosbag2 import Reader, StoragePlugin, Writer
from rosbags.typesys import get_types_from_msg

from pointmac_ros.files.bags.types import Classes, standard_store

CLOUD, IMAGE, TF = "sensor_msgs/msg/PointCloud2", "sensor_msgs/msg/Image", "tf2_msgs/msg/TFMessage"
STORE = standard_store()
STORE.register(get_types_from_msg("string text", "custom_msgs/msg/Note"))
_CLASSES = Classes(STORE, ("sensor_msgs", "tf2_msgs", "custom_msgs"))


def filled(message, plain):
    """A rosbags message with the values of a plain object from `feeds`."""
    kinds = dict(STORE.fielddefs[message.__msgtype__][1])
    for name, value in vars(plain).items():
        default = getattr(message, name)
        if is_dataclass(default):
            value = filled(default, value)
        elif isinstance(default, np.ndarray):
            value = np.array(bytearray(value) if default.dtype == "u1" else value, default.dtype)
        elif kinds[name][0] == Nodetype.SEQUENCE:
            value = [filled(_CLASSES._class(kinds[name][1][0][1])(), item) for item in value]
        setattr(message, name, value)
    return message


def transform(parent, child, pose, seconds=0.0):
    motion = SimpleNamespace(
        translation=vector(pose.translation), rotation=vector(quaternion_of(pose.rotation))
    )
    return SimpleNamespace(header=header(parent, seconds), child_frame_id=child, transform=motion)


def tf(*link):
    return SimpleNamespace(transforms=[transform(*link)])


def write_bag(path, messages, storage="MCAP"):
    """Each message is (seconds, topic, type, a plain object or bytes)."""
    with Writer(path, version=9, storage_plugin=StoragePlugin[storage]) as writer:
        topics = dict.fromkeys((topic, kind) for _, topic, kind, _ in messages)
        connections = {t: writer.add_connection(t, kind, typestore=STORE) for t, kind in topics}
        for seconds, topic, kind, data in sorted(messages, key=lambda message: message[0]):
            if not isinstance(data, bytes):
                data = STORE.serialize_cdr(filled(_CLASSES._class(kind)(), data), kind)
            writer.write(connections[topic], round(seconds * 1e9), data)
    return path


def raw_messages(path):
    with Reader(path) as reader:
        return [(c.topic, c.msgtype, time, bytes(data)) for c, time, data in reader.messages()]


def decoded(path, topic):
    """By the definitions in the bag alone, as Foxglove reads it."""
    with AnyReader([path]) as reader:
        chosen = [c for c in reader.connections if c.topic == topic]
        assert chosen
        return [reader.deserialize(data, c.msgtype) for c, _, data in reader.messages(chosen)]
