"""`pointmac complete` on a depth image, a mask and intrinsics, as people save them."""

from pathlib import Path

import numpy as np
import pytest
from stage import CAMERA, CAN, CARTON, shoot

from pointmac_ros import Frame, InputError, Pipeline
from pointmac_ros.cli.main import main
from pointmac_ros.files.depth_images import read_depth_frame
from pointmac_ros.pipeline.settings import Settings

Image = pytest.importorskip("PIL.Image", reason="images need the tools extra")

SHOT = shoot([CAN.moved([0, -0.1, 0]), CARTON.moved([0, 0.1, 0])])
DEPTH = np.nan_to_num(1000 * SHOT.depth, posinf=0).round().astype("u2")
FOUR = "340,340,159.5,119.5"
YAML = """image_width: 320
image_height: 240
camera_matrix:
  rows: 3
  cols: 3
  data: [340, 0, 159.5, 0, 340, 119.5, 0, 0, 1]
distortion_model: plumb_bob
distortion_coefficients: {rows: 1, cols: 5, data: [0, 0, 0, 0, 0]}
"""


@pytest.fixture(autouse=True)
def saved(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Image.fromarray(DEPTH).save("depth.png")
    Image.fromarray(SHOT.mask.astype("u1")).save("mask.png")


def read(depth="depth.png", mask="mask.png", camera=FOUR):
    return read_depth_frame(Path(depth), Path(mask), camera, None, Settings())


def test_files_give_what_the_library_gives():
    options = ["--camera", FOUR, "--steps", "0", "--device", "cpu", "-o", "out.npz"]
    assert main(["complete", "depth.png", "--mask", "mask.png", *options]) == 0
    with Pipeline.load(steps=0, device="cpu") as pipeline:
        objects = pipeline.complete(Frame.from_depth(DEPTH, CAMERA.matrix, SHOT.mask))
    expected = np.concatenate([item.completion.points for item in objects])
    np.testing.assert_allclose(np.load("out.npz")["points"], expected, atol=1e-6)
    assert main(["complete", "depth.png", *options]) == 0
    assert len(set(np.load("out.npz")["label"])) == 2


@pytest.mark.parametrize(
    "text",
    [
        YAML,
        "\ufeff" + YAML.replace("\n", "\r\n"),
        "%YAML:1.0\n---\n" + YAML.replace("matrix:", "matrix: !!opencv-matrix"),
        "height: 240\nwidth: 320\nd: []\nk:\n"
        + "".join(f"- {n}\n" for n in CAMERA.matrix.flat)
        + "---\n",
        '{"fx": 340, "fy": 340, "cx": 159.5, "cy": 119.5}',
        "3.4e+02 0 1.595e+02\n0 340 119.5\n\n0 0 1\n",
        "Camera 2 intrinsics\n340;0;159,5\n0;340;119,5\n0;0;1",
        "[[340., 0., 159.5],\n [0., 340., 119.5],\n [0., 0., 1.]]",
        "fx,fy,cx,cy\n340,340,159.5,119.5\n",
        "fx,cx,fy,cy\n340,159.5,340,119.5\n",
        '{"fx": 340, "fy": 340, "ppx": 159.5, "ppy": 119.5, "coeffs": [0, 0, 0, 0, 0]}',
        f"K = np.{CAMERA.matrix!r}",
        "cx = 159.5\ncy = 119.5\nFX = 340\nfy = 340\n",
    ],
)
def test_intrinsics_as_people_save_them(text):
    Path("camera.txt").write_bytes(text.encode())
    assert read(camera="camera.txt").data.camera == CAMERA


@pytest.mark.parametrize("lens", ["dist_coeff: [[-0.2, 0.05, 0, 0, 0]]", "k1: -0.2\nk2: 0.05"])
def test_distortion_under_other_names_is_not_lost(lens):
    Path("ros.yaml").write_text(YAML.replace("[0, 0, 0, 0, 0]", "[-0.2, 0.05, 0, 0, 0]"))
    Path("other.yaml").write_text(f"fx: 340\nfy: 340\ncx: 159.5\ncy: 119.5\n{lens}\n")
    assert read(camera="other.yaml").data.camera == read(camera="ros.yaml").data.camera != CAMERA


def test_other_kinds_of_depth_and_mask_give_the_same_frame():
    np.save("metres.npy", DEPTH / 1000)
    np.save("stack.npy", [SHOT.mask == 1, SHOT.mask == 2])
    Image.fromarray(np.array([[0, 0, 0], [0, 0, 9], [200, 0, 0]], "u1")[SHOT.mask]).save("rgb.png")
    Image.open("mask.png").convert("RGBA").save("grey.png")
    np.testing.assert_allclose(read("metres.npy").data.depth, read().data.depth, atol=1e-6)
    Image.fromarray(np.array([255, 1, 2], "u1")[SHOT.mask]).save("white.png")
    Image.fromarray(np.array([[9, 0], [1, 255], [2, 255]], "u1")[SHOT.mask]).save("clear.png")
    for name in ("stack.npy", "rgb.png", "grey.png", "white.png", "clear.png"):
        labels = np.unique(read(mask=name).labels, return_inverse=True)[1]
        np.testing.assert_array_equal(labels.reshape(SHOT.mask.shape), SHOT.mask)


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"depth": "mask.png"}, "mask.png: depth must be floats in metres or uint16"),
        ({"depth": "cut.png"}, "not a whole PNG"),
        ({"mask": "small.png"}, "the mask is 160 × 120, but the depth is 320 × 240"),
        ({"mask": "mask.jpg"}, "JPEG"),
        ({"mask": "scores.npy"}, "threshold"),
        ({"camera": "340,340,160"}, "holds 3 numbers"),
        ({"camera": "1,1,0.5,0.5"}, "not in pixels"),
        ({"camera": "340 0 0 0 340 0 160 120 1"}, "transposed"),
        ({"camera": "absent.yaml"}, "absent.yaml: it is not a file"),
        ({"camera": "bop.json"}, "its depth_scale is 0.1"),
        ({"mask": "last.npy"}, "be a stack of such masks"),
        ({"mask": "three.npy"}, "be a stack of such masks"),
        ({"camera": "vga.yaml"}, "it is for 640 × 240, but the depth is 320 × 240"),
    ],
)
def test_what_does_not_fit_together_is_named(given, cause):
    Path("cut.png").write_bytes(Path("depth.png").read_bytes()[:2000])
    Path("vga.yaml").write_text(YAML.replace("320", "640"))
    Image.open("mask.png").resize((160, 120)).save("small.png")
    Image.open("mask.png").save("mask.jpg")
    Path("bop.json").write_text('{"fx": 340, "fy": 340, "cx": 160, "cy": 120, "depth_scale": 0.1}')
    np.save("last.npy", np.dstack([SHOT.mask == 1, SHOT.mask == 2]).astype("u1"))
    np.save("three.npy", np.dstack([SHOT.mask == n for n in (1, 2, 3)]).astype("u1"))
    np.save("scores.npy", SHOT.mask / 3)
    with pytest.raises(InputError, match=cause):
        read(**given)
