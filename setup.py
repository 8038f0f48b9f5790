"""pip's build. Where ROS is present it also runs colcon's CMake build, for the messages."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.command.build_py import build_py

NAME = "pointmac_ros"
PREFIXES = [Path(p) for p in [*os.environ.get("AMENT_PREFIX_PATH", "").split(":"), sys.prefix] if p]


def outside_isolation() -> dict[str, str]:
    """An environment in which Python sees ROS and the user's packages, which pip hides from us."""
    python = "python{}.{}".format(*sys.version_info)
    layouts = (f"lib/{python}/site-packages", f"local/lib/{python}/dist-packages")
    folders = [str(p / layout) for p in PREFIXES for layout in layouts if (p / layout).is_dir()]
    # ROS from wheels sets its library path once for each process tree; let it do so afresh.
    hidden = ("PYTHONNOUSERSITE", "_ROS_WHEELS_BOOTSTRAP_COMPLETE")
    kept = {name: value for name, value in os.environ.items() if name not in hidden}
    prefixes = ":".join(map(str, PREFIXES))
    return kept | {"PYTHONPATH": ":".join(folders), "AMENT_PREFIX_PATH": prefixes}


def dependencies() -> list[str]:
    """No bounds on torch or NumPy, so that pip keeps the ones that are there."""
    probe = [sys.executable, "-c", "import numpy; print(numpy.__version__)"]
    numpy = subprocess.run(probe, env=outside_isolation(), capture_output=True, text=True).stdout
    # With Humble's NumPy, a later Numba would make pip replace it, and a later trimesh fails.
    humble = ["numba<0.58", "trimesh<4.12"] * numpy.startswith("1.21.")
    # Numba fails on import beside an older coverage, such as that of Ubuntu 24.04.
    probe = [sys.executable, "-c", "import coverage"]
    found = subprocess.run(probe, env=outside_isolation(), capture_output=True).returncode == 0
    return ["numba>=0.57", "numpy", "safetensors", "torch", *humble, *["coverage>=7.6.1"] * found]


class BuildWithDefinitions(build_py):
    """Bags embed our message definitions, and are written where no ROS has generated them."""

    def run(self) -> None:
        super().run()
        shutil.copytree("msg", Path(self.build_lib, NAME, "definitions"), dirs_exist_ok=True)


class BuildMessages(build_ext):
    """Install with CMake into a staging folder, then hand the result to the wheel."""

    def run(self) -> None:
        build = Path(self.build_temp).resolve() / Path(sys.prefix).name
        stage, environment = build / "stage", outside_isolation()
        shutil.rmtree(stage, ignore_errors=True)
        options = {
            "BUILD_TESTING": "OFF",
            "CMAKE_INSTALL_PREFIX": stage,
            "CMAKE_INSTALL_RPATH": "$ORIGIN",
            "CMAKE_PREFIX_PATH": ";".join(map(str, PREFIXES)),
            "PYTHON_EXECUTABLE": sys.executable,
            "Python3_EXECUTABLE": sys.executable,
        }
        definitions = [f"-D{name}={value}" for name, value in options.items()]
        for arguments in (
            ["-S", ".", "-B", str(build), *definitions],
            ["--build", str(build), "--target", "install", "--parallel", "2"],
        ):
            subprocess.run(["cmake", *arguments], env=environment, check=True)

        (package,) = stage.glob(f"**/*-packages/{NAME}")
        generated = shutil.ignore_patterns("__pycache__", "*.c")
        for kind in ("msg", "srv"):
            built = Path(self.build_lib, NAME, kind)
            shutil.copytree(package / kind, built, ignore=generated, dirs_exist_ok=True)
        for library in package.glob("*.so"):
            shutil.copy(library, Path(self.build_lib, NAME))
        patterns = ("lib/*.so", f"lib/{NAME}/*", "share/**/*", "include/**/*")
        files = [path for pattern in patterns for path in stage.glob(pattern) if path.is_file()]
        self.distribution.data_files = [(str(f.parent.relative_to(stage)), [str(f)]) for f in files]


if any((prefix / "share/rosidl_default_generators").is_dir() for prefix in PREFIXES):
    setup(
        install_requires=dependencies(),
        ext_modules=[Extension("messages", [])],  # makes the wheel platform-specific
        data_files=[(f"share/{NAME}", ["package.xml"])],  # replaced once CMake has run
        cmdclass={"build_ext": BuildMessages, "build_py": BuildWithDefinitions},
    )
else:
    setup(install_requires=dependencies(), cmdclass={"build_py": BuildWithDefinitions})
