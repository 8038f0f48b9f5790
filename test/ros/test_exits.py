"""Faults that end the process, signals that come at a bad time, and launch's restarts."""

import os
import re
import shutil
import signal
import sys
from pathlib import Path

import numpy as np
import pytest
from robot import running

from pointmac_ros.pipeline.frame import Frame
from pointmac_ros.ros.watchdog import Watchdog

# A frame's name chooses the fault. No frame needs the network, so only the parser is warmed up.
SABOTAGED = """
import ctypes, sys, time
from pointmac_ros.cli.main import main
from pointmac_ros.geometry.clouds import within_reach
from pointmac_ros.pipeline.pipeline import Completer, Pipeline
from pointmac_ros.ros import responder, watchdog
def hang(*_):
    print("hanging", flush=True)
    time.sleep(600)
def process(pipeline, frame, **_):
    if frame.name == "cuda":
        raise RuntimeError("CUDA error: an illegal memory access was encountered")
    if frame.name == "hang":
        hang()
    if frame.name == "gil":
        ctypes.PyDLL(None).sleep(600)
    return []
def on_frame(self, messages, real=responder.Responder.on_frame):
    return 1 / 0 if messages[0].header.frame_id == "callback" else real(self, messages)
Completer.warm_up = lambda _: None
Pipeline.complete, responder.Responder.on_frame = process, on_frame
Pipeline.warm_up = hang if "steps:=9" in sys.argv else lambda _: within_reach([[1, 1, 1]], 0, 2)
if "hang_timeout:=1" in sys.argv:
    watchdog._BACKSTOP_SECONDS = 4
sys.exit(main(["node", *sys.argv[sys.argv.index("--ros-args") :]]))
"""
EMPTY = Frame(np.zeros((0, 3)))
LAUNCH = Path(__file__).parents[2] / "launch/completion.launch.py"


def sabotaged(*parameters):
    usual = ["budget_ms:=0", "input_timeout:=0", "reliability:=reliable"]
    options = [word for parameter in (*usual, *parameters) for word in ("-p", parameter)]
    return [sys.executable, "-c", SABOTAGED, "--ros-args", *options]


def last_words(robot):
    """The exit status, and the last message on ~/objects."""
    process, robot.process = robot.process, None  # it is meant to end
    robot.wait(lambda: process.poll() is not None, 60)
    robot.wait(lambda: robot.heard["objects"][-1].state == robot.heard["objects"][-1].STALE, 5)
    return process.returncode, robot.heard["objects"][-1]


def test_a_hung_worker_ends_the_process_and_is_named(tmp_path):
    with running(tmp_path, sabotaged("hang_timeout:=2")) as robot:
        robot.ask(robot.cloud(EMPTY))
        robot.diagnosis()
        robot.input.publish(robot.cloud(EMPTY, "hang"))
        status, stale = last_words(robot)
        assert (status, "the worker hung" in stale.detail) == (70, True)
        assert any("the worker hung" in report.message for report in robot.heard["diagnostics"])
        assert "in hang" in robot.log


def test_it_outlives_a_failing_callback_but_not_a_hang_that_stops_python(tmp_path):
    with running(tmp_path, sabotaged("hang_timeout:=1")) as robot:
        robot.ask(robot.cloud(EMPTY))
        robot.input.publish(robot.cloud(EMPTY, "callback"))
        robot.diagnosis(lambda report: "a callback failed: division by zero" in report.message)
        robot.ask(robot.cloud(EMPTY))
        robot.input.publish(robot.cloud(EMPTY, "gil"))
        assert (robot.process.wait(60), "in process" in robot.log) == (-signal.SIGALRM, True)


def test_callbacks_that_all_fail_are_a_fault():
    watchdog = Watchdog()
    for failure in 3 * [*99 * ["a bad message"], ""]:
        watchdog.spun(failure)
    assert watchdog.should_go_on()
    for _ in range(100):
        watchdog.spun("the wait set failed")
    assert (watchdog.should_go_on(), "the wait set failed" in watchdog.fault) == (False, True)


def test_a_cuda_error_that_persists_ends_the_process(tmp_path):
    with running(tmp_path, sabotaged()) as robot:
        for count in range(3):
            robot.ask(robot.cloud(EMPTY))  # which shows nothing about the device
            robot.input.publish(robot.cloud(EMPTY, "cuda"))
            robot.wait(lambda n=count: sum(m.state == m.FAILED for m in robot.heard["objects"]) > n)
        status, stale = last_words(robot)
        assert (status, "a CUDA error persists" in stale.detail) == (70, True)


def test_sigterm_ends_it_while_the_worker_is_hung_and_callers_get_their_reply(tmp_path):
    from pointmac_ros.srv import Complete

    with running(tmp_path, sabotaged("hang_timeout:=0")) as robot:
        robot.ask(robot.cloud(EMPTY))
        client = robot.node.create_client(Complete, "pointmac/complete")
        robot.wait(client.service_is_ready)
        reply = client.call_async(Complete.Request(cloud=robot.cloud(EMPTY, "hang"), timeout=600.0))
        robot.wait(lambda: "hanging" in robot.log)
        robot.process.terminate()
        assert last_words(robot)[0] == 0
        robot.wait(reply.done, 5)
        assert reply.result().message == "the node was deactivated"


def test_sigint_ends_it_while_it_configures(tmp_path):
    with running(tmp_path, sabotaged("steps:=9")) as robot:
        robot.wait(lambda: "hanging" in robot.log)
        assert (robot.stop(signal.SIGINT), "Traceback" in robot.log) == (0, False)


@pytest.mark.skipif(not shutil.which("ros2"), reason="ros2 launch is not among the ROS wheels")
def test_launch_restarts_it_after_a_crash_but_not_after_a_wrong_parameter(tmp_path):
    launch = ["ros2", "launch", str(LAUNCH), "budget_ms:=0"]
    with running(tmp_path, launch, "namespace:={}") as robot:
        (pid,) = robot.wait(lambda: re.findall(r"started with pid \[(\d+)", robot.log))
        os.kill(int(pid), signal.SIGKILL)
        robot.ask(robot.cloud(EMPTY))
        assert (robot.stop(), robot.log.count("started with pid")) == (0, 2)
    with running(tmp_path, [*launch, "steps:=-7"], "namespace:={}") as robot:
        robot.process.wait(120)
        assert ("steps must be" in robot.log, robot.log.count("started with pid")) == (True, 1)
