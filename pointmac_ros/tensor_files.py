"""Our stored files: safetensors, so that nothing is unpickled, with a kind and a format version."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import safetensors
import safetensors.torch
import torch

from pointmac_ros.atomic import write_atomically
from pointmac_ros.errors import InputError, one_line


@dataclass(frozen=True)
class TensorFormat:
    """One kind of file: named tensors, and details that can be written as JSON."""

    kind: str
    version: int

    def write(self, path: Path, tensors: Mapping[str, torch.Tensor], **details: Any) -> None:
        metadata = {name: json.dumps(value) for name, value in details.items()}
        metadata |= {"format": f"pointmac {self.kind}", "format_version": str(self.version)}
        stored = {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
        write_atomically(path, safetensors.torch.save(stored, metadata))

    def read(self, path: Path) -> tuple[dict[str, torch.Tensor], dict[str, Any]]:
        """The tensors and the details, or an `InputError` that says what is wrong with the file."""
        if not path.is_file():
            problem = "is a folder, not a file" if path.is_dir() else "does not exist"
            raise InputError(f"{self.kind} {path} {problem}")
        try:
            with safetensors.safe_open(path, framework="pt") as file:
                metadata = file.metadata() or {}
                self._check(path, metadata.pop("format", None), metadata.pop("format_version", ""))
                details = {name: json.loads(text) for name, text in metadata.items()}
                return {name: file.get_tensor(name) for name in file.keys()}, details  # noqa: SIM118
        except (safetensors.SafetensorError, json.JSONDecodeError, OSError) as error:
            raise InputError(
                f"{self.kind} {path} is truncated, unreadable or not a safetensors file "
                f"({one_line(error)})"
            ) from error

    def _check(self, path: Path, name: str | None, version: str) -> None:
        if name != f"pointmac {self.kind}" or not version.isdecimal():
            raise InputError(f"{path} is not a pointmac {self.kind} (its format: {name or 'none'})")
        if int(version) > self.version:
            raise InputError(
                f"{self.kind} {path} has format version {version}, but this release reads up to "
                f"{self.version}; upgrade pointmac_ros"
            )
