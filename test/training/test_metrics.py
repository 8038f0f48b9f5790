"""The measures against values worked by hand, or by brute force."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from pointmac_ros.training.evaluation.metrics import Distances, fidelity, minimal_matching, overlap
from pointmac_ros.training.evaluation.report import Report, Score


def test_the_fields_conventions():
    predicted, truth = np.array([[0.0, 0, 0], [3, 4, 0]]), np.array([[0.0, 0, 0], [0, 0, 1]])
    apart = Distances.between(predicted, truth)  # stray 0 and 5, missed 0 and 1
    assert (apart.cd_l1, apart.cd_l2) == ((2.5 + 0.5) / 2, 12.5 + 0.5)
    assert apart.f_score(2) == pytest.approx(2 / 3)
    assert Distances.between(predicted + 9, truth).f_score(2) == 0
    assert fidelity(truth, predicted) == 0.5


def test_mmd_is_the_smallest_chamfer_distance_to_any_reference():
    rng = np.random.default_rng(0)
    clouds = [rng.random((400, 3)) * rng.uniform(0.7, 1.3, 3) for _ in range(36)]
    outputs, references = clouds[:6], clouds[6:]
    squares = [[cdist(o, r, "sqeuclidean") for r in references] for o in outputs]
    expected = [min(s.min(0).mean() + s.min(1).mean() for s in row) for row in squares]
    assert minimal_matching(outputs, references) == pytest.approx(expected)


def test_overlap_of_footprints():
    square = np.array([[-1.0, -1], [1, -1], [1, 1], [-1, 1]])
    diamond = np.sqrt(2) * np.array([[1.0, 0], [0, 1], [-1, 0], [0, -1]])
    shifted = [overlap(square, square + np.array([shift, 0])) for shift in (0, 1, 3)]
    assert shifted == pytest.approx([1, 1 / 3, 0])
    assert overlap(square, diamond) == pytest.approx(np.sqrt(0.5))


def test_categories_weigh_the_same_only_where_the_protocol_says_so():
    scores = [
        Score(name, {"error": error}) for name, error in zip("aaab", [1, 2, 3, 10], strict=True)
    ]
    assert (Report(scores, by_category=True).error, Report(scores).error) == (6, 4)


def test_a_gain_weighs_categories_as_the_overall_score_does():
    before, after = (
        Report([Score(name, {"error": e}) for name, e in zip("aaab", errors, strict=True)], True)
        for errors in ([1, 2, 3, 10], [1, 2, 3, 4])
    )
    assert after.gain_over(before).mean == pytest.approx(50)


def test_one_object_has_no_interval():
    assert str(report([1.0], views=5).gain_over(report([2.0], views=5))) == "+50.0% (one object)"


def report(errors, views=1):
    return Report(
        [
            Score("", {"error": e}, subject=str(n))
            for n, e in enumerate(errors)
            for _ in range(views)
        ]
    )


def test_an_interval_tells_a_gain_from_noise_and_repeats_do_not_narrow_it():
    rng = np.random.default_rng(0)
    before, noise = rng.uniform(1, 2, 100), rng.normal(0, 0.1, 100)
    noisy = before + noise - noise.mean()
    none, gain = (report(share * noisy).gain_over(report(before)) for share in (1, 0.9))
    half_width = 100 * 1.96 * noise.std() / np.sqrt(100) / before.mean()
    assert (none.low, none.mean, none.high) == pytest.approx([-half_width, 0, half_width], abs=0.15)
    assert 8 < gain.low < gain.mean == pytest.approx(10)
    assert report(noisy, views=6).gain_over(report(before, views=6)).low == pytest.approx(none.low)


def test_a_category_name_stays_text_in_the_table():
    rows = Report([Score("a|b\n<i>", {"error": 1.0})]).table().splitlines()
    assert len(rows) == 4
    assert rows[2].startswith(r"| a\|b \<i\> | 1.000")
