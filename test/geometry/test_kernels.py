"""Each fused kernel and its torch twin against an oracle that is too plain to be wrong."""

from functools import partial
from itertools import product

import numpy as np
import pytest
import torch
from matplotlib.path import Path
from scans import block
from scipy import ndimage
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import cdist

from pointmac_ros.geometry import clouds as passes
from pointmac_ros.geometry import neighbours, ranks, sampling, search
from pointmac_ros.geometry.components import connected
from pointmac_ros.geometry.depth_image import Camera, DepthImage
from pointmac_ros.geometry.free_space import CubeMap
from pointmac_ros.geometry.masks import border_distance, bounding_windows
from pointmac_ros.geometry.neighbours import chamfer
from pointmac_ros.geometry.planes import heights
from pointmac_ros.geometry.poses import Pose, rotation_about
from pointmac_ros.geometry.registration import Prior, Target, register, residuals
from pointmac_ros.geometry.sampling import voxel_downsample
from pointmac_ros.pipeline.segmentation.masks import painted

SIZES = [(1, 1), (3, 17), (33, 64), (100, 257)]


def clouds(*sizes):
    """On a coarse lattice, so that distances are exact in float32 and ties are common."""
    generator = torch.Generator().manual_seed(sum(sizes))
    return [torch.randint(-8, 9, (2, size, 3), generator=generator) / 8 for size in sizes]


def squared(queries, points):
    return np.array([cdist(q, p, "sqeuclidean") for q, p in zip(queries, points, strict=True)])


@pytest.mark.parametrize("sizes", SIZES)
@pytest.mark.parametrize("search", [neighbours.nearest, neighbours.nearest_torch])
def test_nearest(search, sizes, device):
    queries, points = clouds(*sizes)
    found = search(queries.to(device), points.to(device))
    assert found.tolist() == squared(queries, points).argmin(-1).tolist()


@pytest.mark.parametrize("sizes", SIZES)
@pytest.mark.parametrize("search", [neighbours.k_nearest, neighbours.k_nearest_torch])
def test_k_nearest(search, sizes, device):
    (queries, points), k = clouds(*sizes), min(16, sizes[1])
    found = search(queries.to(device), points.to(device), k)
    assert found.tolist() == squared(queries, points).argsort(kind="stable")[..., :k].tolist()


@pytest.mark.parametrize("sizes", [*SIZES, (300, 3000)])
@pytest.mark.parametrize("spread", [(1, 1, 1), (1, 1, 0), (3, -1, 0), (0, 0, 0)])
def test_searches_in_slabs(sizes, spread):
    rng = np.random.default_rng(sum(sizes))
    queries = rng.normal(size=(sizes[0], 3)) + 4e5
    points = rng.normal(size=(sizes[1], 3)) * spread + 4e5
    apart = cdist(queries, points)
    found = apart[np.arange(len(queries)), search.nearest_rows(queries, points)]
    np.testing.assert_allclose(found, apart.min(1), rtol=1e-4)
    for enough in (2, 10_000):
        expected = np.minimum((apart < 0.9).sum(1), enough)
        np.testing.assert_array_equal(search.count_near(queries, points, 0.9, enough), expected)


@pytest.mark.parametrize("count", [1, 2, 5, 100, 1001])
@pytest.mark.parametrize("kind", ["normal", "ties", "equal", "all magnitudes", "neighbours"])
def test_order_statistics(count, kind):
    draws = np.random.default_rng(count).normal(size=count)
    values = {
        "normal": draws,
        "ties": draws.round(),
        "equal": 0 * draws + 3,
        "all magnitudes": np.sign(draws) * 10.0 ** np.linspace(-30, 30, count),
        "neighbours": 1 + np.finfo(float).eps * (3 * draws).round(),
    }[kind]
    ordered = np.sort(values)
    assert ranks.median(values) == np.median(values)
    for share in (0, 0.03, 0.25, 0.49):
        skip = int(share * count)
        assert ranks.bounds(values, share).tolist() == [ordered[skip], ordered[-1 - skip]]


@pytest.mark.parametrize("count", [1, 7, 1000])
def test_passes_over_a_cloud(count):
    rng, close = np.random.default_rng(count), partial(np.testing.assert_allclose, atol=1e-9)
    points, matrix = rng.normal(size=(count, 3)) + 4e5, rng.normal(size=(3, 3))
    a, b, plane = points[0] + rng.normal(size=3), rng.normal(size=3), rng.normal(size=4)
    close(passes.transformed(points, matrix, a, b), (points - a) @ matrix + b)
    close(passes.moments(points)[0], points.mean(0))
    close(passes.moments(points)[1], np.cov(points.T, bias=True))
    close(passes.distances_from(points, a), cdist(points, [a])[:, 0])
    close(passes.directions(points, a[None], b), (a - points) / cdist(points, [a]))
    close(passes.directions(points, points, b), np.tile(b, (count, 1)))
    close(heights(points, plane), points @ plane[:3] + plane[3])


def test_reach_goes_by_the_largest_coordinate():
    points = np.array(list(product([0, -0.5, 2, -20, np.inf, np.nan], repeat=3)))
    largest = np.abs(points).max(1)
    np.testing.assert_array_equal(passes.within_reach(points, 1, 10), largest == 2)


@pytest.mark.parametrize(("count", "size"), [*SIZES, (9, 4)])
@pytest.mark.parametrize("sample", [sampling.farthest_points, sampling.farthest_points_torch])
def test_farthest_points(sample, count, size, device):
    (points,) = clouds(size)
    for cloud, found in zip(points.numpy(), sample(points.to(device), count).tolist(), strict=True):
        expected = [(cloud**2).sum(1).argmax()]
        while len(expected) < count:
            expected.append(cdist(cloud, cloud[expected]).min(1).argmax())
        assert found == expected


def test_chamfer_matches_cdist_in_value_and_gradient(device):
    generator = torch.Generator().manual_seed(0)
    a, b = (torch.rand(3, n, 3, generator=generator).to(device).requires_grad_() for n in (50, 81))
    apart = torch.cdist(a, b, compute_mode="donot_use_mm_for_euclid_dist")
    expected = (apart.amin(2).mean(1) + apart.amin(1).mean(1)) / 2
    found = chamfer(a, b)
    torch.testing.assert_close(found, expected)
    torch.testing.assert_close(*(torch.autograd.grad(d.sum(), (a, b)) for d in (found, expected)))


def test_chamfer_has_a_gradient_where_clouds_coincide():
    points = torch.rand(1, 10, 3, requires_grad=True)
    chamfer(points, points.detach()).backward()
    assert not points.grad.any()


@pytest.mark.parametrize("shape", [(1, 1, 0), (1, 1, 1), (1, 0, 0)])
def test_thinning_is_even_however_uneven_the_input(shape):
    points = np.random.default_rng(0).random((40_000, 3)) ** 3 * shape
    kept = points[voxel_downsample(points, 1000)]
    assert 250 < len(kept) <= 1000
    assert 0.4 < (kept[:, 0] < 0.5).mean() < 0.62  # of the input: 0.79


def test_thinning_keeps_a_small_cloud_whole():
    assert voxel_downsample(np.zeros((5, 3)), 5).tolist() == [0, 1, 2, 3, 4]


@pytest.mark.parametrize("seed", range(5))
def test_groups_lie_between_those_of_the_gap_and_of_a_wider_one(seed):
    points = np.random.default_rng(seed).uniform(-1, 1, (500, 3)) + 4e5
    found, apart = connected(points, 0.14), cdist(points, points)
    near, far = (connected_components(apart < gap)[1] for gap in (0.14, 0.28))
    together = [groups[:, None] == groups for groups in (near, found, far)]
    assert (together[0] <= together[1]).all() and (together[1] <= together[2]).all()
    assert found.max() > 0.9 * near.max()


def test_a_cube_map_knows_what_lies_before_and_behind_each_return_in_every_direction():
    rng, origin = np.random.default_rng(0), np.array([5.0, -3, 1])
    rays = rng.normal(size=(300, 3))
    rays *= rng.uniform(1, 30, (300, 1)) / np.linalg.norm(rays, axis=1, keepdims=True)
    sight = CubeMap(origin + np.r_[2 * rays, rays], origin)
    signs = [set(np.sign(sight.clearance(origin + share * rays))) for share in (0.9, 1, 1.1)]
    assert signs == [{1}, {0}, {-1}]
    assert np.isnan(sight.clearance(origin - rays)).all()


def test_a_cube_map_keeps_the_nearest_return_of_each_cell_as_a_dictionary_does():
    rng, origin = np.random.default_rng(0), np.array([5.0, -3, 1])
    bundles = rng.normal(size=(40, 1, 3)) + rng.normal(0, 0.01, (40, 200, 3))
    rays = bundles.reshape(-1, 3) * rng.uniform(1, 3, (8000, 1))

    def cell(ray):
        axis = np.abs(ray).argmax()
        return axis, ray[axis] < 0, *np.floor(250 * np.delete(ray, axis) / abs(ray[axis]))

    nearest = {}
    for ray in rays[::2]:
        nearest[cell(ray)] = min(nearest.get(cell(ray), np.inf), np.linalg.norm(ray))
    expected = [nearest.get(cell(ray), np.nan) - np.linalg.norm(ray) for ray in rays]
    found = CubeMap(origin + rays[::2], origin)
    np.testing.assert_allclose(found.gaps(origin + rays), expected, atol=1e-5)
    assert np.isnan(found.gaps(np.array([[1, 1, np.nan], [np.inf, -np.inf, 1]]))).all()


@pytest.mark.parametrize("seed", range(5))
def test_an_outline_is_painted_as_matplotlib_fills_it(seed):
    outline = np.random.default_rng(seed).uniform(-10, 50, (7, 2))
    pixels = np.argwhere(np.ones((30, 40)))[:, ::-1]
    expected = Path(outline).contains_points(pixels).reshape(30, 40)
    np.testing.assert_array_equal(painted([outline], (30, 40)) == 0, expected)


def test_a_depth_image_knows_what_lies_before_and_behind_each_pixel():
    image = DepthImage(np.full((30, 40), 700, "u2"), Camera(50, 60, 18, 13))
    points = image.points(np.arange(41, 1000, 40) + 7)
    np.testing.assert_allclose(
        image.gaps(points / 2), np.linalg.norm(points, axis=1) / 2, rtol=1e-6
    )
    assert np.isnan(image.gaps(np.r_[-points, points * [50, 1, 1]])).all()


@pytest.mark.parametrize("seed", range(3))
def test_masks_against_scipy(seed):
    labels = np.pad(
        np.random.default_rng(seed).integers(5, size=(6, 8)).repeat(7, 0).repeat(5, 1), 1
    )
    np.testing.assert_array_equal(
        border_distance(labels > 1), ndimage.distance_transform_cdt(labels > 1, "taxicab")
    )
    expected = [[r.start, c.start, r.stop, c.stop] for r, c in ndimage.find_objects(labels)]
    assert bounding_windows(labels, 0)[1].tolist() == expected


@pytest.mark.parametrize("seed", range(3))
def test_registration_undoes_a_small_motion_and_its_residuals_are_those_of_cdist(seed):
    rng, (points, normals) = np.random.default_rng(seed), block(1500)
    target = Target(points - [0, 0, 0.1], normals, np.full(1500, 0.001))
    motion = Pose(rotation_about(rng.normal(size=3), 0.15), rng.normal(0, 0.008, 3))
    scan = motion.apply(block(200, seed=9)[0] - [0, 0, 0.1])
    pose = register(scan, target, Pose(), Prior(0.03, 0.5))
    np.testing.assert_allclose((pose @ motion).matrix, np.eye(4), atol=0.005)
    distances = residuals(scan, target, pose.matrix[None])[0][0]
    np.testing.assert_allclose(distances, cdist(pose.apply(scan), target.points).min(1), atol=1e-6)
