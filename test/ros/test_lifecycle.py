"""How the node starts, changes and stops."""

import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from robot import POINTMAC, node_command, running
from scans import SENSOR, can, seen

from pointmac_ros.pipeline.frame import Frame

CAN = Frame(seen(can()) - SENSOR)
CONFIG = Path(__file__).parents[2] / "config/completion.yaml"
CONFIGURE, CLEAN_UP, ACTIVATE, DEACTIVATE = 1, 2, 3, 4


def change_state(robot, *transitions):
    from lifecycle_msgs.msg import Transition
    from lifecycle_msgs.srv import ChangeState

    return all(
        robot.call(ChangeState, "change_state", transition=Transition(id=n)).success
        for n in transitions
    )


def set_parameter(robot, name, value):
    from rcl_interfaces.srv import SetParameters
    from rclpy.parameter import Parameter

    parameter = Parameter(name, value=value).to_parameter_msg()
    return robot.call(SetParameters, "set_parameters", parameters=[parameter]).results[0]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_it_activates_itself_and_stops_cleanly_while_fed(tmp_path, number):
    with running(tmp_path, [POINTMAC, "node", "--ros-args", "--params-file", str(CONFIG)]) as robot:
        robot.ask(robot.cloud(CAN))
        robot.input.publish(robot.cloud(CAN))
        assert robot.stop(number) == 0
        assert robot.log.index("device auto: completing on") < robot.log.index("ready")
        assert "Traceback" not in robot.log


def test_a_manager_can_cycle_it_and_retry_a_failed_configure(tmp_path):
    with running(
        tmp_path, node_command(autostart=False, device_id=0, budget_ms=0, checkpoint="typo")
    ) as robot:
        assert robot.diagnosis()[0].message == "not active"
        assert not change_state(robot, CONFIGURE)
        assert set_parameter(robot, "checkpoint", "").successful
        for steps in (1, 2):
            assert change_state(robot, CONFIGURE, ACTIVATE)
            assert set_parameter(robot, "steps", steps).successful
            assert "steps must be" in set_parameter(robot, "steps", -7).reason
            assert "unconfigured" in set_parameter(robot, "threads", 7).reason
            assert robot.ask(robot.cloud(CAN))[1].objects[0].steps == steps
            assert change_state(robot, DEACTIVATE, CLEAN_UP)
            robot.wait(lambda: not robot.input.get_subscription_count())
        assert robot.stop() == 0


def test_a_transition_that_does_not_apply_leaves_it_running(tmp_path):
    from lifecycle_msgs.msg import Transition
    from lifecycle_msgs.srv import ChangeState

    with running(tmp_path, node_command()) as robot:
        client = robot.node.create_client(ChangeState, "pointmac/change_state")
        robot.ask(robot.cloud(CAN))
        robot.wait(client.service_is_ready)
        client.call_async(ChangeState.Request(transition=Transition(id=CONFIGURE)))
        robot.wait(lambda: "refused a lifecycle request" in robot.log)
        assert robot.ask(robot.cloud(CAN))[0].width


@pytest.mark.parametrize(
    ("parameters", "cause"),
    [
        ({"steps": "many"}, "steps must be a whole number"),
        ({"budget": 50}, "no parameter 'budget'; did you mean budget_ms?"),
        ({"checkpoint": "absent.safetensors"}, "absent.safetensors does not exist"),
        ({"planning_scene": True}, "planning_scene needs tracking, and fixed_frame"),
        ({"clusters": "'no spaces'"}, "clusters must name a topic"),
        ({"use_sim_time": 1}, "use_sim_time"),
        ({"device": "cuda:63"}, "'cuda:63' was asked for"),
    ],
)
def test_a_wrong_parameter_stops_start_up_with_one_line(tmp_path, parameters, cause):
    run = subprocess.run(node_command(**parameters), cwd=tmp_path, capture_output=True, text=True)
    assert run.returncode == 1
    (line,) = (run.stdout + run.stderr).splitlines()
    assert cause in line


@pytest.mark.parametrize(
    ("parameters", "package"),
    [
        ({"input": "autoware"}, "tier4_perception_msgs"),
        ({"input": "depth_yolo"}, "yolo_msgs"),
        ({"publish_detections": True}, "vision_msgs"),
        ({"planning_scene": True, "fixed_frame": "world"}, "moveit_msgs"),
    ],
)
def test_a_missing_package_is_named_when_its_adapter_is_chosen(tmp_path, parameters, package):
    hide = f"import sys; sys.modules[{package!r}] = None"
    code = f"{hide}; from pointmac_ros.cli.main import main; sys.exit(main())"
    command = [sys.executable, "-c", code, "node", *node_command(**parameters)[1:]]
    run = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    (line,) = (run.stdout + run.stderr).splitlines()
    assert (run.returncode, f"needs the package {package}" in line) == (1, True)


@pytest.mark.skipif(not shutil.which("ros2"), reason="ros2 launch is not among the ROS wheels")
def test_ros2_launch(tmp_path):
    (tmp_path / "mine.yaml").write_text("/**: {ros__parameters: {steps: 1, budget_ms: 0.001}}")
    command = ["ros2", "launch", "pointmac_ros", "completion.launch.py", "params_file:=mine.yaml"]
    command += ["budget_ms:=0", "ignore_labels:=[0, 1]", "gravity_frame:=123"]
    with running(tmp_path, command, "namespace:={}") as robot:
        (item,) = robot.ask(robot.cloud(CAN, "123"))[1].objects
        assert (item.status, item.steps) == (item.COMPLETED, 1)
        assert robot.stop() == 0
        assert "process has finished cleanly" in robot.log
