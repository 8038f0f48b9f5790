"""Tiny sets of cans and blocks, in the layouts of the field's benchmarks."""

import json

import h5py
import numpy as np
from pypcd4 import PointCloud
from scans import block, can
from scipy.spatial.transform import Rotation

CAR, LAMP = "02958343", "03636649"
MODELS = [(CAR, "car", "a"), (CAR, "car", "b"), (LAMP, "lamp", "c")]


def whole(index, count):
    """With y up, and about a unit long."""
    size = (1, 0.4 + 0.05 * index, 0.3)
    points = (can(count, 0.2, 0.9) if index == 2 else block(count, size, index))[0][:, [0, 2, 1]]
    return (points - points.mean(0)).astype(np.float32)


def partial(index, view, count=700):
    points = whole(index, 2 * count)
    return points[(points @ [np.cos(view), 0.3, np.sin(view)]).argsort()[:count]]


def _parent_made(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


def _write_cloud(path, points):
    PointCloud.from_xyz_points(points.astype(np.float32)).save(_parent_made(path))


def _write_list(path, models, splits):
    entries = [
        {"taxonomy_id": taxonomy, "taxonomy_name": category}
        | {split: [name for of, _, name in models if of == taxonomy] for split in splits}
        for taxonomy, category in dict(model[:2] for model in models).items()
    ]
    _parent_made(path).write_text(json.dumps(entries))


def write_pcn(folder):
    _write_list(folder / "PCN.json", MODELS, ["train", "val", "test"])
    for split, views in {"train": 8, "val": 1, "test": 1}.items():
        for index, (taxonomy, _, name) in enumerate(MODELS):
            _write_cloud(folder / split / f"complete/{taxonomy}/{name}.pcd", whole(index, 16_384))
            for view in range(views):
                path = folder / split / f"partial/{taxonomy}/{name}/{view:02}.pcd"
                _write_cloud(path, partial(index, view, 3000 if index else 700))


def write_shapenet(folder):
    names = [f"{taxonomy}-{name}.npy" for taxonomy, _, name in MODELS]
    for index, name in enumerate(names):
        np.save(_parent_made(folder / "shapenet_pc" / name), 3 * whole(index, 8192) + 1)
    lists = {"55/train": names, "55/test": names[1:], "34/train": names[:2], "34/test": names[:1]}
    for name, listed in (lists | {"Unseen21/test": names[2:]}).items():
        _parent_made(folder / f"ShapeNet-{name}.txt").write_text("\n".join(listed) + "\n")
    (folder / "shapenet_synset_dict.json").write_text(json.dumps({CAR: "car", LAMP: "lamp"}))


def write_mvp(folder):
    """The challenge's files, and the older ones, in which the lamp is `novel_`."""
    partials = np.stack([partial(index, view, 2048) for index in (0, 2) for view in range(26)])
    inputs = {"incomplete_pcds": partials, "labels": np.repeat([2, 4], 26)}
    truths = {n: {"complete_pcds": np.stack([whole(0, n), whole(2, n)])} for n in (2048, 4096)}
    files = {"MVP_Train_CP.h5": inputs | truths[2048], "MVP_Test_CP.h5": inputs | truths[2048]}
    for name, arrays in {"input": inputs, "gt_4096pts": truths[4096]}.items():
        files[f"mvp_test_{name}.h5"] = {
            prefix + key: half
            for key, array in arrays.items()
            for prefix, half in zip(["", "novel_"], np.split(array, 2), strict=True)
        }
    for name, arrays in files.items():
        with h5py.File(_parent_made(folder / name), "w") as file:
            file.update(arrays)


def write_kitti(folder):
    """Two cars on a road with z up. Posed as the protocol says, they are `partial(index, 0)`."""
    names = ["frame_0_car_0", "frame_0_car_1"]
    _write_list(folder / "KITTI.json", [(CAR, "car", name) for name in names], ["test"])
    outline = [(-0.5, -0.2), (-0.5, 0.2), (0.5, 0.2), (0.5, -0.2)]
    corners = np.array([(x, y, z) for z in (-0.15, 0.15) for x, y in outline])
    for index, name in enumerate(names):
        points, box = (
            4.2 * Rotation.from_euler("z", 0.7 + 2 * index).apply(local) + [12, -5, -0.9]
            for local in (partial(index, 0)[:, [0, 2, 1]], corners)
        )
        _write_cloud(folder / f"cars/{name}.pcd", points)
        np.savetxt(_parent_made(folder / f"bboxes/{name}.txt"), box)
