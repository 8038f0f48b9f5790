import json
import pickle
from dataclasses import asdict

import pytest
import safetensors.torch
import torch

from pointmac_ros import Completer, InputError
from pointmac_ros.model.checkpoint import SHIPPED, load_checkpoint, save_checkpoint


def test_the_shipped_checkpoint_is_small_and_survives_saving(tmp_path):
    assert SHIPPED.stat().st_size < 20e6
    shipped = load_checkpoint(SHIPPED)
    save_checkpoint(shipped, tmp_path / "copy.safetensors")
    again = load_checkpoint(tmp_path / "copy.safetensors")
    assert again.config == shipped.config
    torch.testing.assert_close(again.state_dict(), shipped.state_dict(), rtol=0, atol=0)


def shipped_config(**changes):
    return json.dumps(asdict(load_checkpoint(SHIPPED).config) | changes)


def edited(tensors=None, **metadata):
    with safetensors.safe_open(SHIPPED, "pt") as file:
        stored = file.metadata() | metadata
    return safetensors.torch.save(safetensors.torch.load_file(SHIPPED) | (tensors or {}), stored)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (lambda: b"", "truncated"),
        (lambda: SHIPPED.read_bytes()[:-100], "truncated"),
        (lambda: pickle.dumps({"weights": 1}), "not a safetensors file"),
        (lambda: safetensors.torch.save({"w": torch.ones(1)}), "is not a pointmac checkpoint"),
        (lambda: edited(format_version="99"), "format version 99"),
        (lambda: edited(config=json.dumps({"width": 64})), "does not match its config"),
        (lambda: edited(config=json.dumps({"width": "wide"})), "no valid config: width"),
        (
            lambda: edited(config=json.dumps({"width": 4096, "encoder_blocks": 64})),
            "does not match",
        ),
        (lambda: edited(config=shipped_config(canonical=True)), "benchmark"),
        (lambda: edited({"tail.norm.bias": torch.full([128], torch.nan)}), "NaN"),
    ],
)
def test_a_wrong_checkpoint_is_refused_in_one_line(tmp_path, content, cause):
    path = tmp_path / "wrong.safetensors"
    path.write_bytes(content())
    with pytest.raises(InputError, match=cause) as refusal:
        Completer.load(path)
    assert str(path) in str(refusal.value)
    assert "\n" not in str(refusal.value)
