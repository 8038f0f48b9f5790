"""Fit the weights in pointmac_ros/parts/recognition.py, on simulated scenes with strangers.

It takes a training run's pack of validation scenes. Each object is matched with its own part, a
little distorted as real scans are; with that part 15% larger or smaller; with it stretched or
squashed along one axis; and with twenty strangers.
"""

import argparse
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from scipy.optimize import minimize

from pointmac_ros.completion.result import Status
from pointmac_ros.geometry.arrays import Floats
from pointmac_ros.parts.library import Library
from pointmac_ros.parts.part import KnownPart
from pointmac_ros.parts.recognition import WEIGHTS, Evidence, evidence_for
from pointmac_ros.parts.search import Observation, find_candidates
from pointmac_ros.pipeline.pipeline import Pipeline
from pointmac_ros.training.drawn_views import shoot
from pointmac_ros.training.pack import Pack

STRANGERS, MOST_NAMED = 20, {"strangers": 0.01, "twin": 0.2}
Search = tuple[str, list[Evidence]]
"""What the object was sought among, and the evidence for each candidate."""


def samples(pack: Pack, count: int) -> Iterator[Search]:
    rng, pipeline = np.random.default_rng(0), Pipeline.load(tracking=False, steps=0, device="cpu")
    scenes = [scene for scene in pack.scenes if scene.kind != "room"]
    others = [
        (s.objects[0].mesh, KnownPart.of("stranger", s.objects[0].surface()[0])) for s in scenes
    ]
    for _ in range(count):
        frame, objects, _ = shoot(scenes[rng.integers(len(scenes))], rng)
        found = [o for o in pipeline.complete(frame) if len(o.cluster.points) > 600]
        for item in [found[index] for index in rng.permutation(len(found))[:2]]:
            if item.completion.status is not Status.COMPLETED:
                continue
            seen, specimen = Observation(item.cluster, item.completion), objects[item.id - 1]
            strangers = [part for mesh, part in others if mesh is not specimen.mesh]
            own = KnownPart.of("own", specimen.surface()[0] * rng.normal(1, 0.02, 3))
            twin = KnownPart.of("twin", specimen.surface()[0] * rng.choice([1.15, 1 / 1.15]))
            chosen = [strangers[n] for n in rng.permutation(len(strangers))[:STRANGERS]]
            stretch = rng.uniform(1.2, 1.8) ** (rng.choice([-1, 1]) * np.eye(3)[rng.integers(1, 3)])
            stretched = KnownPart.of("stretched", own.points * stretch)
            kinds = {"own": [own], "twin": [twin], "stretched": [stretched], "strangers": chosen}
            for kind, parts in kinds.items():
                candidates = find_candidates(seen, parts, Library(parts).signatures)
                judged = (evidence_for(seen, candidate)[0] for candidate in candidates)
                yield kind, [evidence for evidence in judged if evidence.is_possible]


def fit(searches: list[Search]) -> Floats:
    """Logistic regression on each search's best candidate, with each weight's sign fixed."""
    weights, signs = np.array(WEIGHTS), [(None, 0)] * 5 + [(0, None)] * 2 + [(None, None)]
    searches = [search for search in searches if search[1]]
    y = np.array([1 if kind == "own" else -1 for kind, _ in searches])
    for _ in range(4):
        x = np.array([max(found, key=weights.dot) for _, found in searches])
        weights = minimize(loss, weights, (x * y[:, None],), bounds=signs).x
    return weights


def loss(weights: Floats, rows: Floats) -> float:
    return float(np.logaddexp(0, -rows @ weights).sum() + 0.01 * weights @ weights)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pack", type=Path)
    parser.add_argument("--frames", type=int, default=160)
    arguments = parser.parse_args()
    searches = list(samples(Pack.load(arguments.pack), arguments.frames))
    weights, odds = fit(searches), defaultdict(list)
    for kind, found in searches:
        odds[kind].append(max(map(weights.dot, found), default=-99.0))
    threshold = max(np.quantile(odds[kind], 1 - share) for kind, share in MOST_NAMED.items())
    weights[-1] -= threshold
    print(f"WEIGHTS = Evidence({', '.join(f'{weight:.2f}' for weight in weights)})")
    for kind, values in odds.items():
        print(f"{kind}: {np.mean(np.array(values) > threshold):.0%} of {len(values)} named")


if __name__ == "__main__":
    main()
