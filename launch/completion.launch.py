"""Start the completion node and, if asked, RViz. `--show-args` describes every argument."""

from dataclasses import fields
from functools import partial
from pathlib import Path

from ament_index_python.packages import get_package_share_directory
from launch.actions import (
    DeclareLaunchArgument,
    ExecuteProcess,
    GroupAction,
    LogInfo,
    OpaqueFunction,
    TimerAction,
)
from launch.conditions import IfCondition
from launch.events.process import ProcessExited
from launch.substitutions import LaunchConfiguration
from launch_ros.actions import Node
from launch_ros.parameter_descriptions import ParameterValue

from launch import Action, LaunchContext, LaunchDescription
from pointmac_ros.pipeline.settings import Settings
from pointmac_ros.ros.exits import Exit

CONFIG = Path(get_package_share_directory("pointmac_ros"), "config")
FROM_FILE = "from params_file"
ARGUMENTS = {
    "params_file": (str(CONFIG / "completion.yaml"), "The node's parameters."),
    "namespace": ("", "The namespace of the node and its topics."),
    "tf_in_namespace": ("false", "Read tf from the namespace, where nav2_bringup puts it."),
    "use_sim_time": (FROM_FILE, "Follow /clock, as with a bag or a simulator."),
    "log_level": ("info", "debug, info, warn or error."),
    "respawn": ("true", "Start the node again after a fault or a crash."),
    "rviz": ("false", "Start RViz too."),
    "rviz_frame": ("base_link", "RViz's fixed frame."),
}
RESPAWN_DELAY = 2.0  # seconds
RETRIES = 5  # of a start that worked before the fault, since a GPU may take a while to come back


def generate_launch_description() -> LaunchDescription:
    settings = {setting.name: (FROM_FILE, setting.metadata["help"]) for setting in fields(Settings)}
    declarations = [
        DeclareLaunchArgument(name, default_value=default, description=description)
        for name, (default, description) in (ARGUMENTS | settings).items()
    ]
    # In a scoped group, so that our defaults do not leak into a launch file that includes this one.
    return LaunchDescription([GroupAction([*declarations, OpaqueFunction(function=nodes)])])


def nodes(context: LaunchContext) -> list[Action]:
    params_file = Path(LaunchConfiguration("params_file").perform(context)).expanduser()
    if not params_file.is_file():  # launch_ros would only warn, and run on the defaults
        raise FileNotFoundError(f"params_file {params_file} does not exist")
    overrides = {
        # Text stays text: left to guess, launch reads a frame named 123 as a number.
        setting.name: ParameterValue(
            LaunchConfiguration(setting.name), value_type=str if setting.type is str else None
        )
        for setting in fields(Settings)
        if LaunchConfiguration(setting.name).perform(context) != FROM_FILE
    }
    clock = {}
    if (use_sim_time := LaunchConfiguration("use_sim_time")).perform(context) != FROM_FILE:
        clock["use_sim_time"] = ParameterValue(use_sim_time, value_type=bool)
    common = {"namespace": LaunchConfiguration("namespace"), "output": "screen"}
    if IfCondition(LaunchConfiguration("tf_in_namespace")).evaluate(context):
        common["remappings"] = [("/tf", "tf"), ("/tf_static", "tf_static")]
    respawn = IfCondition(LaunchConfiguration("respawn")).evaluate(context)
    completion = Node(
        package="pointmac_ros",
        executable="completion_node",
        name="pointmac",
        parameters=[str(params_file), overrides | clock],
        ros_arguments=["--log-level", LaunchConfiguration("log_level")],
        on_exit=partial(restart, 0) if respawn else None,
        **common,
    )
    rviz = Node(
        package="rviz2",
        executable="rviz2",
        arguments=["-d", str(CONFIG / "completion.rviz"), "-f", LaunchConfiguration("rviz_frame")],
        parameters=[str(params_file), clock],
        condition=IfCondition(LaunchConfiguration("rviz")),
        **common,
    )
    return [completion, rviz]


def restart(retries: int, ended: ProcessExited, context: LaunchContext) -> list[Action]:
    """Launch's own `respawn` ignores the exit status, and would loop on a wrong parameter."""
    refused = ended.returncode == Exit.REFUSED
    if context.is_shutdown or ended.returncode == Exit.STOPPED or (refused and not retries):
        return []
    # The command as it was expanded: an including file's namespace is out of scope by now.
    again = ExecuteProcess(
        cmd=ended.cmd,
        cwd=ended.cwd,
        env=ended.env,
        prefix="",
        name="completion_node",
        output="screen",
        on_exit=partial(restart, retries - 1 if refused else RETRIES),
    )
    return [
        LogInfo(msg=f"starting pointmac again in {RESPAWN_DELAY:g} s"),
        TimerAction(period=RESPAWN_DELAY, actions=[again]),
    ]
