"""The FindGrasps service, and its markers for RViz."""

from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

from geometry_msgs.msg import Point
from rclpy.callback_groups import ReentrantCallbackGroup
from rclpy.node import Node
from rclpy.task import Future
from std_msgs.msg import ColorRGBA
from visualization_msgs.msg import Marker, MarkerArray

from pointmac_ros.errors import one_line
from pointmac_ros.geometry.poses import Pose
from pointmac_ros.grasping.planner import ParallelGripper, SuctionCup, find_grasps, outline
from pointmac_ros.messages.answers import Answer
from pointmac_ros.messages.geometry import fill_pose, fill_vector
from pointmac_ros.msg import Grasp
from pointmac_ros.ros.worker import Worker
from pointmac_ros.srv import FindGrasps

_SIZES = (
    "opening",
    "finger_length",
    "finger_width",
    "finger_thickness",
    "palm_width",
    "palm_thickness",
)


class GraspService:
    """It lasts as long as the node, since a reply may be owed after any transition."""

    def __init__(self, node: Node) -> None:
        self._node = node
        self._source: tuple[Callable[[], Answer | None], Worker] | None = None
        self._markers = node.create_publisher(MarkerArray, "~/grasp_markers", 1)
        serve: Any = self._serve  # rclpy awaits a coroutine, though its annotations forbid one
        node.create_service(
            FindGrasps, "~/find_grasps", serve, callback_group=ReentrantCallbackGroup()
        )

    def accept(self, newest: Callable[[], Answer | None], worker: Worker, stack: ExitStack) -> None:
        self._source = newest, worker
        stack.callback(setattr, self, "_source", None)

    async def _serve(
        self, request: FindGrasps.Request, response: FindGrasps.Response
    ) -> FindGrasps.Response:
        if self._source is None or (answer := self._source[0]()) is None or not answer.frame:
            response.message = "there is no valid answer to plan on; see /diagnostics"
            return response
        done = Future(executor=self._node.executor)

        def work() -> None:
            try:
                self._plan(answer, request, response)
            except Exception as error:
                response.message = one_line(error)
            done.set_result(None)
            if executor := self._node.executor:
                executor.wake()

        self._source[1].schedule(work)
        await done
        return response

    def _plan(
        self, answer: Answer, request: FindGrasps.Request, response: FindGrasps.Response
    ) -> None:
        assert answer.frame
        gripper: ParallelGripper | SuctionCup = ParallelGripper(
            *(getattr(request, n) for n in _SIZES)
        )
        if request.suction:
            gripper = SuctionCup(request.cup_radius, request.cup_body_radius, request.cup_length)
        markers = [Marker(header=answer.header, action=Marker.DELETEALL)]
        for rank, grasp in enumerate(
            find_grasps(answer.frame, answer.objects, gripper, request.each)
        ):
            message = Grasp(id=grasp.id, width=grasp.width, score=grasp.score)
            message.pose.header = answer.header
            fill_pose(message.pose.pose, Pose.from_matrix(grasp.pose))
            response.grasps.append(message)
            lines = Marker(header=answer.header, ns="grasps", id=rank, type=Marker.LINE_LIST)
            lines.points = [fill_vector(Point(), end) for end in outline(grasp, gripper)]
            lines.scale.x, lines.color = (
                0.003,
                ColorRGBA(r=1 - grasp.score, g=1.0, b=0.3, a=1.0 if rank == 0 else 0.4),
            )
            markers.append(lines)
        self._markers.publish(MarkerArray(markers=markers))
        response.success = True
