"""Checkpoints: weights with the config that shapes them."""

from dataclasses import asdict
from pathlib import Path

from pointmac_ros.errors import InputError, one_line
from pointmac_ros.model.config import ModelConfig
from pointmac_ros.model.network import Network, build_network
from pointmac_ros.tensor_files import TensorFormat

CHECKPOINT = TensorFormat("checkpoint", version=2)
SHIPPED = Path(__file__).parents[1] / "weights" / "pointmac.safetensors"


def save_checkpoint(network: Network, path: Path) -> None:
    CHECKPOINT.write(path, network.state_dict(), config=asdict(network.config))


def load_checkpoint(path: Path) -> Network:
    """The network on the CPU, frozen. Anything short of an exact fit is an `InputError`."""
    weights, details = CHECKPOINT.read(path)
    try:
        config = ModelConfig(**details["config"])
    except (KeyError, TypeError, InputError) as error:
        raise InputError(f"checkpoint {path} has no valid config: {one_line(error)}") from error
    if config.least_weights > sum(tensor.numel() for tensor in weights.values()):
        # Found before building the network, so that a wrong config cannot claim gigabytes.
        raise InputError(f"checkpoint {path} does not match its config: it has too few weights")
    network = build_network(config)
    expected = network.state_dict()
    for name in sorted(expected.keys() | weights.keys()):
        if (
            name not in expected
            or name not in weights
            or weights[name].shape != expected[name].shape
        ):
            raise InputError(f"checkpoint {path} does not match its config, at tensor {name!r}")
        if not weights[name].isfinite().all():
            raise InputError(f"checkpoint {path} has NaN or Inf in tensor {name!r}")
    network.load_state_dict(weights)
    return network.eval().requires_grad_(False)


def require_unposed(network: Network, path: Path) -> None:
    """A robot's scans come in no canonical pose, so such a network would answer nonsense."""
    if network.config.canonical:
        raise InputError(
            f"{path} was trained on a benchmark, whose objects come posed and scaled; "
            "for a robot's scans, train on meshes"
        )
