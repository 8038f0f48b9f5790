import os

import pytest
import torch

from pointmac_ros import Completer

# Set before ROS starts, and inherited by every node: no test may reach a real robot.
os.environ["ROS_AUTOMATIC_DISCOVERY_RANGE"] = "LOCALHOST"
os.environ["ROS_DOMAIN_ID"] = str(40 + os.getpid() % 30)
os.environ.pop("ROS_STATIC_PEERS", None)
os.environ["ROS_PYTHON_CHECK_FIELDS"] = "1"  # as Humble always does
if os.environ.get("ROS_DISTRO") == "humble":
    os.environ["ROS_LOCALHOST_ONLY"] = "1"
torch.set_num_threads(1)

NO_GPU = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA device")


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=NO_GPU)])
def device(request):
    return request.param


@pytest.fixture(scope="session")
def completer():
    return Completer.load(device="cpu")


@pytest.fixture(scope="session")
def tabletop():
    pytest.importorskip("open3d", reason="simulating a scene needs Open3D")
    from tabletop import simulate_tabletop

    return simulate_tabletop(seed=1)
