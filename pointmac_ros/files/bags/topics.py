"""Which of a bag's topics are read, and the node's topics that are written to it."""

from collections.abc import Sequence

from rosbags.interfaces import Connection
from rosbags.typesys.store import Typestore

from pointmac_ros.errors import InputError, input_log
from pointmac_ros.files.bags.storage import Copy
from pointmac_ros.files.bags.types import Classes, own_store
from pointmac_ros.messages.answers import OUTPUTS, Answer, outputs_for
from pointmac_ros.messages.inputs import type_name
from pointmac_ros.pipeline.settings import INPUTS, Settings


def connections_for(every: Sequence[Connection], settings: Settings, role: str) -> list[Connection]:
    """Those of the topic that the role names or, by default, of the only one that fits."""
    kind, name = type_name(settings.input, role), getattr(settings, role).lstrip("/")
    others = {getattr(settings, r).lstrip("/") for r in INPUTS[settings.input] if r != role}
    fitting = [
        c for c in every if c.msgtype == type_name(settings.input, role, c.topic) and c.msgcount
    ]
    fitting = [c for c in fitting if c.topic.lstrip("/") not in others]
    topics = sorted({c.topic for c in fitting})
    if named := [c for c in fitting if c.topic.lstrip("/") == name]:
        return named
    plain = [c for c in fitting if c.msgtype == kind]
    for choice in (plain, [c for c in fitting if c.topic.endswith("Depth") == (role == "depth")]):
        if name == role and len({c.topic for c in choice}) == 1:
            return choice
        if plain:
            break
    if not topics:
        held = ", ".join(sorted({f"{c.topic} ({c.msgtype})" for c in every if c.msgcount})[:12])
        raise InputError(
            f"the input {settings.input} needs a {kind} for {role}, "
            f"and it holds {held or 'nothing'}"
        )
    option = "--topic " if role == INPUTS[settings.input][0] else f"-p {role}:="
    raise InputError(
        f"it has no {kind} on /{name}; choose one with {option}TOPIC from {', '.join(topics)}"
    )


class RecordedOutputs:
    def __init__(
        self,
        copy: Copy,
        store: Typestore,
        node: str,
        taken: Sequence[Connection],
        settings: Settings,
    ) -> None:
        self._copy, self._outputs = copy, {}
        for name in outputs_for(settings):
            kind, build = OUTPUTS[name]
            topic, own, types = f"/{node.strip('/')}/{name}", store, Classes(store)
            if name == "detections":
                if not (vision := _vision_store(kind, taken)):
                    continue
                own, types = vision, Classes(vision, ("vision_msgs",))
            if any(connection.topic == topic for connection in taken):
                raise InputError(f"it holds {topic} already; give the new topics another --name")
            self._outputs[name] = copy.add_topic(topic, kind, own), own, types, build

    def write(self, answer: Answer, time: int) -> None:
        for name, (connection, store, types, build) in self._outputs.items():
            if answer.goes_to(name):
                data = store.serialize_cdr(build(answer, types), connection.msgtype)
                self._copy.write(connection, time, data)


def _vision_store(kind: str, connections: Sequence[Connection]) -> Typestore | None:
    """With no ROS, only the bag can say what vision_msgs are."""
    for connection in connections:
        if connection.msgtype == kind and connection.msgdef.data:
            return own_store(connection)
    input_log.warning(f"publish_detections is skipped: the bag holds no definition of {kind}")
    return None
