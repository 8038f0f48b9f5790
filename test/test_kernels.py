"""Each fused kernel and its torch twin against an oracle that is too plain to be wrong."""

import numpy as np
import pytest
import torch
from scipy.spatial.distance import cdist

from pointmac_ros.geometry import neighbours, sampling
from pointmac_ros.geometry.chamfer import chamfer
from pointmac_ros.geometry.thinning import thin_evenly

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


@pytest.mark.parametrize("sizes", SIZES)
@pytest.mark.parametrize("count", [neighbours.count_within, neighbours.count_within_torch])
def test_count_within(count, sizes, device):
    queries, points = clouds(*sizes)
    found = count(queries.to(device), points.to(device), 0.5)
    assert found.tolist() == (squared(queries, points) < 0.25).sum(-1).tolist()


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
    kept = points[thin_evenly(points, 1000)]
    assert 250 < len(kept) <= 1000
    assert 0.4 < (kept[:, 0] < 0.5).mean() < 0.62  # of the input: 0.79


def test_thinning_keeps_a_small_cloud_whole():
    assert thin_evenly(np.zeros((5, 3)), 5).tolist() == [0, 1, 2, 3, 4]
