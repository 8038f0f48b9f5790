"""The architecture's rules: imports point one way, and the core needs neither ROS nor the tools."""

import ast
import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

import pointmac_ros

ROOT = Path(__file__).parents[1]
TIERS = {
    package: tier
    for tier, packages in enumerate(
        [
            "errors progress",
            "atomic",
            "tensor_files",
            "geometry",
            "model",
            "completion",
            "formats",
            "parts",
            "pipeline",
            "messages simulation",
            "grasping",
            "files",
            "ros training bench",
            "cli",
        ]
    )
    for package in packages.split()
}
NOT_THE_CORES = ["rclpy", "open3d", "scipy", "matplotlib", "pypcd4", "tqdm", "PIL", "mujoco"]
ROS = re.compile(r"rclpy|tf2_ros|\w+_(msgs|srvs|interfaces)|pointmac_ros\.(msg|srv)")


def imports():
    """(file, its package, a module that it imports), for all but the two entry files."""
    for path in (ROOT / "pointmac_ros").rglob("*.py"):
        package = Path(path.relative_to(ROOT).parts[1]).stem
        for node in ast.walk(ast.parse(path.read_text())) if package[:2] != "__" else ():
            if isinstance(node, ast.ImportFrom):
                yield path, package, node.module
            elif isinstance(node, ast.Import):
                yield from ((path, package, alias.name) for alias in node.names)


def test_imports_point_to_lower_tiers_and_only_ros_imports_ros():
    found = list(imports())
    assert len(found) > 100
    for path, package, module in found:
        if ROS.match(module):
            assert package == "ros", f"{path} imports {module}"
        elif module.startswith("pointmac_ros."):
            other = module.split(".")[1]
            assert other == package or TIERS[other] < TIERS[package], f"{path} imports {module}"


def run_without(modules, code):
    blocked = f"import sys; sys.modules.update(dict.fromkeys({modules!r}))\n"
    return subprocess.run(
        [sys.executable, "-c", blocked + code], capture_output=True, text=True, cwd=ROOT
    )


def test_the_core_runs_without_ros_or_the_tools():
    code = """
import pointmac_ros.messages.inputs, pointmac_ros.pipeline.pipeline, pointmac_ros.pipeline.scene
from pointmac_ros import Pipeline
Pipeline.load().warm_up()"""
    run = run_without(NOT_THE_CORES, code)
    assert run.returncode == 0, run.stderr


def test_the_benchmark_runs_without_ros_or_the_tools(tmp_path):
    path = tmp_path / "figures.json"
    arguments = ["bench", "--frames=1", "--threads=1", f"--json={path}"]
    arguments += [
        "--only",
        "baselines",
        "stages",
        "budgets",
        "node",
        "frame",
        "live",
        "changes",
        "parts",
        "learning",
    ]
    code = f"import pointmac_ros.cli.main as m; sys.exit(m.main({arguments!r}))"
    run = run_without(NOT_THE_CORES, code)
    assert run.returncode == 0, run.stderr
    figures = json.loads(path.read_text())
    methods = {row["method"]: row for row in figures["baselines"]}
    ours, pcn = methods["3 steps"], methods["PCN"]
    assert ours["× PCN"] == pytest.approx(pcn["p50 ms"] / (ours["p50 ms"] / 8))
    assert [row["step"] > 0 for row in figures["stages"]] == [False, True, True, True]
    assert [row["machine"] for row in figures["budgets"]] == 5 * ["free"] + 5 * ["shared"]
    assert not figures["node"] and "Not run" in run.stdout


def test_the_doctor_names_what_is_missing():
    code = "import pointmac_ros.cli.main as m; sys.exit(m.main(['doctor', '--budget-ms=20']))"
    run = run_without(NOT_THE_CORES, code)
    assert run.returncode == 0, run.stderr
    for line in ["ROS 2 +missing", "open3d +missing", r"torch +2\.", "20 ms buys"]:
        assert re.search(line, run.stdout), run.stdout


def test_launch_can_read_the_settings_under_a_python_without_torch():
    code = "import pointmac_ros.pipeline.settings, pointmac_ros.ros.exits"
    run = run_without(["torch", "numpy", "numba"], code)
    assert run.returncode == 0, run.stderr


def test_a_command_names_what_it_lacks():
    for module, command, advice in [
        ("rclpy", "node", "source ROS"),
        ("tqdm", "train", "tools extra"),
    ]:
        run = run_without(
            [module], f"import pointmac_ros.cli.main as m; sys.exit(m.main([{command!r}]))"
        )
        assert (run.returncode, run.stderr.count("\n")) == (1, 1), run.stderr
        assert advice in run.stderr


def test_pip_and_ros_agree_on_the_version():
    assert f"<version>{pointmac_ros.__version__}</version>" in (ROOT / "package.xml").read_text()
