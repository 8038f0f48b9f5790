"""`pointmac complete` on real bags, with the shipped weights."""

import re
import signal
import sqlite3
import subprocess
import sys
import tracemalloc
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from bags import CLOUD, IMAGE, TF, decoded, raw_messages, tf, transform, write_bag
from feeds import cloud, feeds
from scans import SENSOR, can, glimpse_of, seen
from scipy.spatial.transform import Rotation
from stage import CAN, CARTON, shoot

from pointmac_ros.cli.main import main
from pointmac_ros.files.bags.transforms import FrameTree
from pointmac_ros.geometry.poses import Pose
from pointmac_ros.messages.geometry import pose_of
from pointmac_ros.pipeline.pipeline import Pipeline

NOTE = (1.0, "/note", "custom_msgs/msg/Note", SimpleNamespace(text="kept"))
INFO = "sensor_msgs/msg/CameraInfo"
POINTS = seen(can(2000))
OPTIONS = ["--device", "cpu", "--threads", "1", "--steps", "0"]


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def complete(*arguments):
    return main(["complete", *arguments, *OPTIONS])


def answers(path="out", node="pointmac"):
    return decoded(Path(path), f"/{node}/objects")


def scans(*seconds):
    return [(s, "/points", CLOUD, cloud(POINTS - SENSOR, seconds=s)) for s in seconds]


def camera_at(seconds):
    turn = Rotation.from_euler("xz", [-2.0, seconds]).as_matrix()
    return Pose(turn, SENSOR + np.array([0, 0.2 * (seconds - 1), 0]))


@pytest.mark.parametrize("storage", ["MCAP", "SQLITE3"])
def test_a_bag_keeps_its_messages_and_gains_the_nodes_topics(storage):
    """The camera moves and turns. Its tf is recorded late, and never at a frame's stamp."""
    messages = [NOTE, (1.6, "/tf_static", TF, tf("base_link", "camera", Pose()))]
    for s in np.arange(0.95, 1.6, 0.1):
        messages.append((s + 0.3, "/tf", TF, tf("odom", "base_link", camera_at(s), s)))
    stamps = [1.0, 1.2, 1.4]
    for s in stamps:
        messages.append(
            (s, "/points", CLOUD, cloud(camera_at(s).inverse().apply(POINTS), seconds=s))
        )
    original = raw_messages(write_bag(Path("in"), messages, storage))
    assert complete("in", "-o", "out") == 0
    assert [m for m in raw_messages("out") if not m[0].startswith("/pointmac/")] == original
    assert [path.suffix for path in sorted(Path("out").iterdir())][1] == next(
        Path("in").glob("in.*")
    ).suffix
    clouds, markers = (decoded(Path("out"), f"/pointmac/{t}") for t in ("points", "markers"))
    for s, answer, points, drawn in zip(stamps, answers("out"), clouds, markers, strict=True):
        (item,) = answer.objects
        assert (item.id, item.status, answer.header.frame_id) == (1, item.COMPLETED, "camera")
        box = camera_at(s) @ pose_of(item.box_pose.position, item.box_pose.orientation)
        assert box.rotation[:, 2] == pytest.approx([0, 0, 1], abs=1e-6)
        assert box.translation == pytest.approx([0, 0, 0.06], abs=0.02)
        assert (points.width > len(POINTS), len(drawn.markers)) == (True, 3)


def test_a_shape_that_is_mostly_a_guess_is_listed_and_captioned():
    glimpse = cloud(glimpse_of(can()).points - SENSOR, seconds=2)
    write_bag(Path("in"), [*scans(1), (2, "/points", CLOUD, glimpse)])
    assert complete("in", "-o", "out", "-p", "tracking:=false") == 0
    guesses, markers = (decoded(Path("out"), f"/pointmac/{t}") for t in ("guesses", "markers"))
    assert [message.ids.tolist() for message in guesses] == [[], [0]]
    assert [message.markers[2].text for message in markers] == ["0", "0:guess"]


def test_with_no_ros_and_into_one_file():
    write_bag(Path("in"), scans(1), "SQLITE3")
    code = (
        "import sys; sys.modules.update(dict.fromkeys(['rclpy', 'std_msgs', 'pointmac_ros.msg']))"
    )
    code += "; from pointmac_ros.cli.main import main; sys.exit(main())"
    code = f"import sys; sys.path.insert(0, {str(Path(__file__).parents[2])!r}); {code}"
    command = [sys.executable, "-c", code, "complete", "in/in.db3", "-o", "out.mcap", *OPTIONS]
    run = subprocess.run(command, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    assert [len(answer.objects) for answer in answers("out.mcap")] == [1]


def test_rclpy_reads_what_was_written():
    serialization = pytest.importorskip("rclpy.serialization", reason="it needs ROS")
    from pointmac_ros.ros.environment import require_ros

    require_ros()
    from pointmac_ros.msg import CompletedObjects
    from visualization_msgs.msg import MarkerArray

    write_bag(Path("in"), scans(1))
    assert complete("in", "-o", "out") == 0
    data = {topic: data for topic, _, _, data in raw_messages("out")}
    (item,) = serialization.deserialize_message(data["/pointmac/objects"], CompletedObjects).objects
    assert (item.box_size.z, item.score) == (answers()[0].objects[0].box_size.z, -1)
    drawn = serialization.deserialize_message(data["/pointmac/markers"], MarkerArray)
    assert (drawn.markers[2].text, drawn.markers[2].pose.orientation.w) == ("1", 1)


@pytest.mark.parametrize("input", ["depth_mask", "cluster_clouds", "colours", "raw"])
def test_other_inputs(input):
    shapes = [CAN.moved([0, -0.12, 0]), CARTON.moved([0, 0.12, 0])]
    parts = feeds(shoot(shapes), shapes)[input]
    topics = [("/d", IMAGE), ("/m", IMAGE), ("/info", INFO)]
    topics = topics if input == "depth_mask" else [("/d", CLOUD)] * len(parts)
    write_bag(Path("in"), [(1 + n / 100, *topics[n], part) for n, part in enumerate(parts)])
    given = ["--input", input, "--topic", "/d", "--ignore-labels", "0"]
    assert complete("in", "-o", "out", *given) == 0
    assert [[item.status for item in answer.objects] for answer in answers()] == [[0, 0]]


def test_a_bad_message_costs_only_itself(caplog):
    messages = [*scans(1, 2, 4), (3, "/points", CLOUD, b"\0\1\0\0junk"), (1, "/tf", TF, b"junk")]
    messages[1][3].width += 1
    original = raw_messages(write_bag(Path("in"), messages))
    assert complete("in", "-o", "out") == 3
    assert re.findall(r"/points at (\d)\.000 s", caplog.text) == ["1", "2"]
    assert "left out a message on /tf" in caplog.text
    assert [(a.state, "bytes" in a.detail) for a in answers()] == [
        (0, False),
        (2, True),
        (0, False),
    ]
    assert len(decoded(Path("out"), "/pointmac/points")) == 2
    assert set(original) < set(raw_messages("out"))


def test_a_recording_of_a_looping_bag_keeps_its_transforms_and_gets_new_ids(caplog):
    messages = []
    for lap in (0, 10):
        for s in np.arange(0.75, 5.5, 0.5):
            messages.append((lap + s, "/tf", TF, tf("odom", "camera", camera_at(s + lap), s)))
        for s in (1, 5):
            points = camera_at(s + lap).inverse().apply(POINTS)
            messages.append((lap + s, "/points", CLOUD, cloud(points, seconds=s)))
    write_bag(Path("in"), messages)
    assert complete("in", "-o", "out", "-p", "track_timeout:=10") == 0
    assert "without a transform" not in caplog.text
    assert [[item.id for item in answer.objects] for answer in answers()] == [[1], [1], [2], [2]]


def test_stamps_that_never_pair_are_explained(capsys):
    shapes = [CAN.moved([0, -0.12, 0]), CARTON.moved([0, 0.12, 0])]
    depth, mask, info = feeds(shoot(shapes), shapes)["depth_mask"]
    mask.header.stamp.sec += 5000
    write_bag(Path("in"), [(1, "/d", IMAGE, depth), (1, "/m", IMAGE, mask), (1, "/i", INFO, info)])
    assert complete("in", "-o", "out", "--input", "depth_mask", "--topic", "/d") == 1
    assert "no partner among 1 on /m; the last were 5000 s apart" in capsys.readouterr().err


def test_an_empty_cloud_with_no_step_gets_an_empty_answer_with_the_usual_fields():
    empty = cloud(np.zeros((0, 3)), seconds=0.9)
    empty.point_step = 0
    write_bag(Path("in"), [(0.9, "/points", CLOUD, empty), *scans(1)])
    assert complete("in", "-o", "out") == 0
    first, second = decoded(Path("out"), "/pointmac/points")
    assert (first.width, first.point_step, first.fields) == (0, 36, second.fields)


def test_a_humble_bag_which_defines_no_types():
    original = raw_messages(write_bag(Path("in"), [NOTE, *scans(1)], "SQLITE3"))
    with closing(sqlite3.connect("in/in.db3")) as database:
        database.executescript("DROP TABLE message_definitions; UPDATE schema SET schema_version=3")
    metadata = Path("in/metadata.yaml")
    metadata.write_text(re.sub(r"RIHS01_\w+", "''", metadata.read_text()))
    assert complete("in", "-o", "out") == 0
    assert (len(answers()), set(original) < set(raw_messages("out"))) == (1, True)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("in -o in", "over the input"),
        ("in -o in/more", "over the input"),
        ("in/in.mcap -o in/../in/in.mcap", "over the input"),
        ("in/in.mcap -o in", "exists already"),
        ("in -o out", "choose one with --topic TOPIC from /other/points, /points"),
        ("in -o out --topic /points --name other", "holds /other/points already"),
        ("in -o out --topic /other/points", "no frame could be completed; /other/points at"),
        ("in -o out --input depth_mask", "needs a sensor_msgs/msg/Image for depth"),
        ("in -o out --units mm", "for files, not bags"),
        ("in -o run#2/out.db3", "cannot hold '#'"),
        ("cut.mcap -o out", "cut short"),
    ],
)
def test_a_refusal_is_one_line_and_leaves_no_bag(arguments, cause, capsys):
    write_bag(Path("in"), [*scans(1), (1, "/other/points", CLOUD, b"junk")])
    Path("cut.mcap").write_bytes(Path("in/in.mcap").read_bytes()[:-100])
    before = sorted(Path().rglob("*"))
    assert complete(*arguments.split()) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert (cause in line, sorted(Path().rglob("*"))) == (True, before), line


def test_a_bag_that_lacks_listed_messages_is_refused(capsys):
    write_bag(Path("in"), scans(1, 2), "SQLITE3")
    with closing(sqlite3.connect("in/in.db3")) as database:
        database.executescript("DELETE FROM messages WHERE id = 2")
    assert (complete("in", "-o", "out"), Path("out").exists()) == (1, False)
    assert "lists 2 messages, but only 1" in capsys.readouterr().err


def test_metadata_of_the_wrong_form_is_refused(capsys):
    metadata = write_bag(Path("in"), scans(1)) / "metadata.yaml"
    metadata.write_text(re.sub("custom_data:.*", "custom_data: robot", metadata.read_text()))
    assert (complete("in", "-o", "out"), Path("out").exists()) == (1, False)
    assert "custom_data" in capsys.readouterr().err


def test_memory_does_not_grow_with_the_bag():
    blank, peaks = cloud(np.zeros((50_000, 3))), []
    for count in (8, 48):
        write_bag(Path(f"in{count}"), [(n, "/points", CLOUD, blank) for n in range(count)])
        tracemalloc.start()
        assert complete(f"in{count}", "-o", f"out{count}") == 0
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] - peaks[0] < 5 * len(blank.data)


def test_the_frame_tree_follows_tf2():
    tree, step = FrameTree(), Pose(translation=np.array([1.0, 0, 0]))
    tree.add(transform("/base", "lidar", step), static=True)
    tree.add(transform("base", "camera", step.inverse()), static=True)
    for s in (1, 2, 1.9):
        tree.add(transform("odom", "base", camera_at(s), s), static=False)
    found, expected = tree.between("lidar", "odom", 1.25), camera_at(1.25) @ step
    assert np.c_[found.rotation, found.translation] == pytest.approx(
        np.c_[expected.rotation, expected.translation]
    )
    assert tree.between("base", "odom", 0).translation == pytest.approx(camera_at(2).translation)
    assert tree.between("lidar", "odom", 2.01) is None
    assert tree.between("lidar", "camera", 99).translation == pytest.approx([2, 0, 0])
    tree.add(transform("lidar", "odom", step), static=True)  # a loop
    assert tree.between("lidar", "elsewhere", 1.5) is None


def test_every_part_of_a_split_bag_has_the_static_transforms(caplog):
    Path("in").mkdir()
    pose, static = camera_at(1), [(1, "/tf_static", TF, tf("base_link", "camera", camera_at(1)))]
    for part in range(2):
        scan = (1 + part, "/points", CLOUD, cloud(pose.inverse().apply(POINTS), seconds=1 + part))
        write_bag(Path(f"part{part}"), [*static[part:], scan])
        Path(f"part{part}/part{part}.mcap").rename(f"in/run_{part}.mcap")
    assert complete("in", "-o", "out") == 0
    (item,) = answers("out/run_1.mcap")[0].objects
    box = pose @ pose_of(item.box_pose.position, item.box_pose.orientation)
    assert box.rotation[:, 2] == pytest.approx([0, 0, 1], abs=1e-6)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.parametrize("disguise", [SystemError, None], ids=["another exception", "swallowed"])
def test_a_signal_that_lands_in_a_kernel_stops_it_and_leaves_nothing(monkeypatch, number, disguise):
    def interrupted(*_, **__):
        try:
            signal.raise_signal(number)
        except BaseException:
            if disguise:
                raise disguise from None
        return []

    write_bag(Path("in"), scans(1, 2, 3))
    monkeypatch.setattr(Pipeline, "complete", interrupted)
    assert (complete("in", "-o", "out"), [path.name for path in Path().iterdir()]) == (
        128 + number,
        ["in"],
    )
