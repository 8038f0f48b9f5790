import os
from dataclasses import replace

import numpy as np
import pytest

from pointmac_ros import InputError
from pointmac_ros.atomic import write_atomically
from pointmac_ros.formats.clouds import read_scan
from pointmac_ros.messages.records import frame_of

pypcd4 = pytest.importorskip("pypcd4", reason="reading PCD needs the tools extra")

PCD = """# .PCD v0.7 - Point Cloud Data file format
VERSION 0.7
FIELDS x y z label
SIZE 4 4 4 4
TYPE F F F U
COUNT 1 1 1 1
WIDTH 2
HEIGHT 1
VIEWPOINT 0 0 0 1 0 0 0
POINTS 2
DATA ascii
1 2 3 7
4 5 6 8
"""


def read_pcd(path):
    scan = read_scan(path)
    return replace(frame_of(scan.records), sensor_origin=scan.sensor_origin)


def read(tmp_path, text):
    (tmp_path / "scene.pcd").write_bytes(text.encode())
    return read_pcd(tmp_path / "scene.pcd")


@pytest.mark.parametrize(
    "text",
    [
        PCD,
        PCD.replace("\n", "\r\n"),
        PCD + " \n\n",
        "\ufeff" + PCD.replace("DATA ascii", "data ASCII"),
        PCD.replace("0.7", ".5").replace("COUNT 1 1 1 1\n", "").replace("POINTS 2\n", ""),
        PCD.replace("\n", " \n").replace("1 2", "1\t 2"),
        PCD.replace("x y z label", "X Y Z Cluster_ID"),
    ],
)
def test_a_text_file_as_people_save_it(tmp_path, text):
    frame = read(tmp_path, text)
    assert np.c_[frame.points, frame.labels].tolist() == [[1, 2, 3, 7], [4, 5, 6, 8]]
    assert frame.sensor_origin is None


@pytest.mark.parametrize("encoding", ["binary", "binary_compressed"])
def test_binary_files_whole_and_cut_short(tmp_path, encoding):
    rows, path = np.arange(4000.0).reshape(-1, 4), tmp_path / "scene.pcd"
    cloud = pypcd4.PointCloud.from_points(rows, [*"xyz", "label"], [np.float32] * 3 + [np.uint32])
    cloud.save(path, pypcd4.Encoding(encoding))
    assert np.c_[read_pcd(path).points, read_pcd(path).labels].tolist() == rows.tolist()
    path.write_bytes(path.read_bytes()[:-160])
    with pytest.raises(InputError, match=r"scene\.pcd"):
        read_pcd(path)


def test_a_viewpoint_is_the_sensor(tmp_path):
    assert read(tmp_path, PCD.replace("POINT 0 0 0", "POINT 1 0 -2")).sensor_origin.tolist() == [
        1,
        0,
        -2,
    ]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "it is empty"),
        ("ply\nformat ascii 1.0\n", "cannot be read as a PCD"),
        (PCD.replace("WIDTH 2", "WIDTH two"), "missing or wrong WIDTH"),
        (PCD.replace("4 5 6 8\n", ""), "promises 2 points, but holds 1"),
        (PCD.replace("x y z", "x y w"), "no field named z"),
    ],
)
def test_a_wrong_file_is_refused_with_its_cause(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        read(tmp_path, text)


def test_an_interrupted_write_leaves_the_old_file_and_nothing_else(tmp_path, monkeypatch):
    def full_disk(_):
        raise OSError("no space left")

    write_atomically(tmp_path / "file", b"old")
    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(OSError, match="no space"):
        write_atomically(tmp_path / "file", b"new")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"old"]
