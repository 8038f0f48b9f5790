"""The torch twins of the geometry kernels, on ragged batches, against the kernels themselves."""

import numpy as np
import pytest
import torch
from scans import SENSOR, block, can, seen
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from pointmac_ros.geometry import boxes, outliers, sampling
from pointmac_ros.geometry.arrays import as_columns
from pointmac_ros.geometry.batched import clouds as batched
from pointmac_ros.geometry.batched.boxes import upright_box
from pointmac_ros.geometry.batched.clouds import Clouds
from pointmac_ros.geometry.batched.outliers import before_gap, has_neighbours, off_support
from pointmac_ros.geometry.batched.sampling import SINGLE_PICKS, farthest_points, voxel_downsample
from pointmac_ros.geometry.object_frame import ObjectFrame

RNG = np.random.default_rng(0)


def local(points):
    return ObjectFrame.fit(points, np.array([0, 0, 1.0]), SENSOR).to_local(points)


def padded(clouds, device, width=None):
    """With padding between the points too, which lies where it would be taken for points."""
    width = width or max(map(len, clouds)) + 100
    rng = np.random.default_rng(1)
    points = rng.normal(0, 0.5, (len(clouds), width, 3))
    valid = np.zeros((len(clouds), width), bool)
    for slot, cloud in enumerate(clouds):
        valid[slot, rng.permutation(width)[: len(cloud)]] = True
        points[slot, valid[slot]] = cloud
    return Clouds(tensor(points, device), torch.tensor(valid, device=device))


def tensor(values, device):
    return torch.tensor(np.array(values), dtype=torch.float32, device=device)


def unpadded(values, valid):
    return [own[mask].cpu().numpy() for own, mask in zip(values, valid, strict=True)]


def test_subsamples_and_medians_are_those_of_the_valid_points(device):
    clouds = [RNG.normal(size=(count, 3)).astype(np.float32) for count in (1, 30, 64, 65, 1001)]
    batch = padded(clouds, device)
    medians = batched.median(batch.points[..., 0], batch.valid)[:, 0].tolist()
    assert medians == pytest.approx([np.median(cloud[:, 0]) for cloud in clouds], abs=1e-6)
    for found, cloud in zip(unpadded(*batch.subsample(64)), clouds, strict=True):
        np.testing.assert_array_equal(found, sampling.subsample(cloud, 64))


def test_true_rows_are_thinned_evenly_when_there_are_too_many(device):
    mask = torch.arange(12, device=device) >= torch.tensor([[12], [9], [4]], device=device)
    found = unpadded(*batched.true_rows(mask, 4))
    assert [rows.tolist() for rows in found] == [[], [9, 10, 11], [4, 6, 8, 10]]


def test_searches_agree_with_a_tree_however_they_are_split(device, monkeypatch):
    monkeypatch.setattr(batched, "_MOST_PAIRS", 100_000)
    clouds, queries = [local(seen(can(n))) for n in (50, 2000)], RNG.normal(0, 0.4, (2, 500, 3))
    batch, asked = padded(clouds, device), tensor(queries, device)
    rows, counts = batched.nearest_rows(asked, batch), batched.count_near(asked, batch, 0.3)
    for slot, tree in enumerate(map(KDTree, clouds)):
        apart = (batch.points[slot, rows[slot]] - asked[slot]).norm(dim=-1).cpu()
        np.testing.assert_allclose(apart, tree.query(queries[slot])[0], atol=1e-4)
        fewest, most = (
            tree.query_ball_point(queries[slot], 0.3 + slack, return_length=True)
            for slack in (-1e-5, 1e-5)
        )
        found = counts[slot].cpu().numpy()
        assert found.any() and ((fewest <= found) & (found <= most)).all()


def test_the_same_strays_lie_beyond_a_gap(device):
    body = seen(can())
    clouds = [
        np.r_[body[:20] * 3 + 0.3, body],
        np.r_[body, body[:300] + 1],
        np.r_[[[1e8, 0, 0]], body[:40]],
        np.r_[body, body + 1],  # the far end of an occluded object
    ]
    batch = padded(clouds, device)
    found = unpadded(before_gap(batch), batch.valid)
    assert [(~kept).sum() for kept in found] == [20, 300, 1, 0]
    for kept, cloud in zip(found, clouds, strict=True):
        np.testing.assert_array_equal(kept, outliers.before_gap(cloud))


def test_the_same_points_lack_neighbours(device):
    clouds = [np.r_[local(seen(block(n))), RNG.normal(0, 0.6, (40, 3))] for n in (2000, 9000)]
    batch = padded(clouds, device)
    found = unpadded(has_neighbours(batch, batch), batch.valid)
    for kept, cloud in zip(found, clouds, strict=True):
        assert (~kept).sum() > 20
        np.testing.assert_array_equal(kept, outliers.has_neighbours(cloud, cloud))


def test_the_same_points_are_the_supports(device):
    skirt = RNG.normal(0, [0.06, 0.06, 0.0005], (300, 3))
    clouds = [np.r_[seen(can(height=h)), skirt] for h in (0.12, 0.008, 0.002, 0.12)]
    planes = np.array(3 * [[0, 0, 1.0, 0]] + [[0, 0, 0, 0]])
    batch, clearance = padded(clouds, device), tensor(4 * [[0.004]], device)
    found = unpadded(off_support(batch, tensor(planes, device), clearance, 2), batch.valid)
    assert [kept.all() for kept in found] == [False, False, True, True]
    for kept, cloud, plane in zip(found, clouds, planes, strict=True):
        np.testing.assert_array_equal(kept, outliers.off_support(cloud, plane, 0.004, reach=2))


def test_voxels_keep_the_same_points_but_for_collisions(device):
    clouds = [local(seen(shape)) for shape in (can(1500), can(6000), block(12_000))]
    clouds += [RNG.normal(0, 0.3, (4000, 3)), np.zeros((2000, 3))]
    batch = padded(clouds, device)
    rows, valid = voxel_downsample(batch, 1024)
    found = unpadded((batch.valid.cumsum(1) - 1).gather(1, rows), valid)
    for kept, cloud in zip(found, clouds, strict=True):
        expected = sampling.voxel_downsample(cloud, 1024)
        assert (np.diff(kept) > 0).all() and len(kept) == pytest.approx(len(expected), rel=0.1)
        gaps, usual = (KDTree(cloud[each]).query(cloud)[0].mean() for each in (kept, expected))
        assert gaps <= 1.1 * usual


def test_farthest_points_are_exact_at_first_and_then_as_even(device):
    clouds = [local(seen(shape)) for shape in (can(2000), can(9000), block(9000))]
    batch = padded(clouds, device)
    rows, new = farthest_points(batch, 512)
    assert new.all() and batch.valid.gather(1, rows).all()
    for points, order, cloud in zip(batch.points, rows, clouds, strict=True):
        picks = points[order].cpu().numpy()
        exact = cloud[sampling.farthest_columns(as_columns(cloud), 512, False)]
        assert np.linalg.norm(picks[0]) > np.linalg.norm(exact[0]) - 1e-3
        for count in range(1, SINGLE_PICKS):
            tree = KDTree(picks[:count])
            assert tree.query(picks[count])[0] > tree.query(cloud)[0].max() - 2e-3
        for count in (128, 256, 512):
            gaps, least = (KDTree(each[:count]).query(cloud)[0] for each in (picks, exact))
            assert gaps.max() < 1.25 * least.max() and gaps.mean() < 1.03 * least.mean()


def test_a_short_cloud_gives_each_distinct_point_once(device):
    distinct = [RNG.normal(size=(count, 3)) for count in (1, 3, 100, 500)]
    batch = padded([np.tile(cloud, (2, 1)) for cloud in distinct], device)
    rows, new = farthest_points(batch, 512)
    for points, picks, cloud in zip(batch.points.cpu(), unpadded(rows, new), distinct, strict=True):
        assert len(picks) == len(cloud)
        assert KDTree(points[picks]).query(cloud)[0].max() < 1e-6


def test_the_upright_box_is_the_same(device):
    frame = ObjectFrame(np.zeros(3), np.eye(3), 1.0)
    turns = [Rotation.from_euler("z", yaw) for yaw in (0.3, 1.2, 2.5)]
    clouds = [t.apply(5 * block(2000)[0] + RNG.normal(0, 0.01, (2000, 3))) for t in turns]
    counts = [2000, 1200, 30]
    measured = padded([cloud[:n] for cloud, n in zip(clouds, counts, strict=True)], device)
    inferred = padded([cloud[n:] for cloud, n in zip(clouds, counts, strict=True)], device)
    found = upright_box(measured, inferred).cpu().numpy()
    for (yaw, *sides), cloud, count in zip(found, clouds, counts, strict=True):
        axes, (low, high) = Rotation.from_euler("z", yaw).as_matrix(), np.reshape(sides, (2, 3))
        box = boxes.box_along(boxes.tight_axes(cloud, frame, True), cloud, np.arange(2000) < count)
        np.testing.assert_allclose(axes, box.rotation, atol=1e-5)
        np.testing.assert_allclose(axes @ (low + high) / 2, box.center, atol=1e-5)
        np.testing.assert_allclose(high - low, box.size, atol=1e-5)
