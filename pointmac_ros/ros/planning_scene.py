"""Keeping MoveIt's planning scene in step with ours.

MoveIt's diffs are a poor account of what is attached: one of joint states alone lists nothing, and
an ADD that races an attachment reads as a release. So a diff only prompts us to ask for the scene,
and nothing is sent until the answer has come.
"""

import threading
import time
from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any

import numpy as np
from geometry_msgs.msg import Point, Pose
from rclpy.node import Node
from shape_msgs.msg import Mesh, MeshTriangle, SolidPrimitive
from std_srvs.srv import SetBool

from pointmac_ros.errors import InputError
from pointmac_ros.geometry.boxes import Box, rough_box
from pointmac_ros.messages.collision import outline_of
from pointmac_ros.messages.geometry import fill_pose, fill_vector
from pointmac_ros.messages.transforms import Lookup
from pointmac_ros.pipeline.collision_shapes import CollisionShape
from pointmac_ros.pipeline.frame import Frame, FrameObject
from pointmac_ros.pipeline.scene import PREFIX, Diff, Scene
from pointmac_ros.pipeline.settings import Settings
from pointmac_ros.ros.environment import require
from pointmac_ros.ros.health import Health
from pointmac_ros.ros.worker import repeating
from pointmac_ros.srv import RemoveObjects

_PATIENCE = 2.0  # seconds, until a question is asked again


class PlanningScene:
    """`update` is called on the worker, and all else on the executor."""

    def __init__(self, node: Node, settings: Settings, health: Health, stack: ExitStack) -> None:
        self._moveit = moveit = require("moveit_msgs.msg", "planning_scene")
        self._frame, self._health = settings.fixed_frame, health
        self._lock, self._scene = threading.Lock(), Scene()
        self._paused, self._in_step, self._asked_at = False, False, time.monotonic()
        self._question: Any = None
        self._held: list[tuple[str, Box]] = []
        self._service = require("moveit_msgs.srv", "planning_scene").GetPlanningScene
        self._client = node.create_client(self._service, "get_planning_scene")
        self._publisher = node.create_publisher(moveit.PlanningScene, "planning_scene", 100)
        monitor = node.create_subscription(
            moveit.PlanningScene, "monitored_planning_scene", self._on_change, 100
        )
        stack.callback(node.destroy_client, self._client)
        stack.callback(node.destroy_publisher, self._publisher)
        stack.callback(node.destroy_subscription, monitor)
        for kind, name, serve in [
            (SetBool, "pause", self._pause),
            (RemoveObjects, "remove", self._remove),
        ]:
            stack.callback(
                node.destroy_service, node.create_service(kind, f"~/planning_scene/{name}", serve)
            )
        repeating(node, 0.2, self._keep_in_step, stack)

    def update(
        self, frame: Frame, objects: Sequence[FrameObject], lookup: Lookup, settings: Settings
    ) -> dict[int, str]:
        """Send what has changed. Returns each object's name in the scene, where it has one."""
        links = {link: lookup(link) for link, _ in self._held}
        with self._lock:
            held = [box.moved(pose) for link, box in self._held if (pose := links.get(link))]
            # Not knowing where a held object is, we might add it to the world beside itself.
            informed = self._in_step and len(held) == len(self._held)
            if informed and not self._paused and (pose := frame.to_fixed):
                held = [box.moved(pose) for box in held]
                self._send(self._scene.update(objects, pose, frame.free_space, held, settings))
            return {item.id: self._scene.name_of(item.id) for item in objects}

    def _on_change(self, scene: Any) -> None:
        if (
            scene.world.collision_objects
            or scene.robot_state.attached_collision_objects
            or not scene.is_diff
        ):
            self._in_step = False
            self._ask()

    def _keep_in_step(self) -> None:
        ready = self._client.service_is_ready() and self._publisher.get_subscription_count()
        self._in_step &= bool(ready)  # move_group may come back with another scene
        late = time.monotonic() - self._asked_at > _PATIENCE
        if ready and not self._in_step and (late or self._question is None):
            self._ask()
        if late and not self._in_step:
            self._health.warn("MoveIt's get_planning_scene does not answer; sending it nothing")

    def _ask(self) -> None:
        if self._question is not None:
            self._client.remove_pending_request(self._question)
        request = self._service.Request()
        parts = request.components
        parts.components = (
            parts.WORLD_OBJECT_GEOMETRY | parts.ROBOT_STATE_ATTACHED_OBJECTS | parts.TRANSFORMS
        )
        self._question, self._asked_at = self._client.call_async(request), time.monotonic()
        self._question.add_done_callback(self._on_answer)

    def _on_answer(self, question: Any) -> None:
        if question is not self._question:
            return
        scene, self._question = question.result().scene, None
        world = scene.world.collision_objects
        attached = scene.robot_state.attached_collision_objects
        # An empty scene names its planning frame only as the child of its fixed transforms.
        frames = {transform.child_frame_id for transform in scene.fixed_frame_transforms}
        if other := {*frames, *(item.header.frame_id for item in world)} - {self._frame}:
            self._health.warn(f"MoveIt plans in {other.pop()!r}, so fixed_frame must be that too")
            return
        outlines = [(item.link_name, outline_of(item.object)) for item in attached]
        ours = {item.id: outline_of(item) for item in world if item.id.startswith(PREFIX)}
        with self._lock:
            self._held = [
                (link, rough_box(points, None)) for link, points in outlines if len(points)
            ]
            copies = self._scene.reconcile(ours, {item.object.id for item in attached})
            if not self._paused:
                self._send(copies)
            self._in_step = True

    def _pause(self, request: SetBool.Request, response: SetBool.Response) -> SetBool.Response:
        with self._lock:  # so that no diff follows the reply
            self._paused = request.data
            self._in_step &= self._paused  # a pick may have left a copy to remove
        response.success, response.message = True, "paused" if request.data else "updating"
        return response

    def _remove(
        self, request: RemoveObjects.Request, response: RemoveObjects.Response
    ) -> RemoveObjects.Response:
        try:
            with self._lock:
                diff = self._scene.remove(request.collision_ids)
                self._send(diff)
            response.success, response.removed = True, diff.removed
        except InputError as error:
            response.message = str(error)
        return response

    def _send(self, diff: Diff) -> None:
        if not (diff.added or diff.removed):
            return
        kind = self._moveit.CollisionObject
        items = [kind(id=name, operation=kind.REMOVE) for name in diff.removed]
        items += [
            _filled(kind(id=name, operation=kind.ADD), shape) for name, shape in diff.added.items()
        ]
        for item in items:
            item.header.frame_id = self._frame
        scene = self._moveit.PlanningScene(is_diff=True)
        scene.robot_state.is_diff, scene.world.collision_objects = True, items
        self._publisher.publish(scene)


def _filled(item: Any, shape: CollisionShape) -> Any:
    fill_pose(item.pose, shape.box)
    if shape.mesh is None:
        item.primitives = [
            SolidPrimitive(type=SolidPrimitive.BOX, dimensions=shape.box.size.tolist())
        ]
        item.primitive_poses = [Pose()]
        return item
    vertices = [fill_vector(Point(), vertex) for vertex in shape.mesh.vertices]
    triangles = [
        MeshTriangle(vertex_indices=three) for three in shape.mesh.triangles.astype(np.uint32)
    ]
    item.meshes, item.mesh_poses = [Mesh(vertices=vertices, triangles=triangles)], [Pose()]
    return item
