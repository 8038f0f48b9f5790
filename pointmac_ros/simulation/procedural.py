"""Procedural shapes: the boxes, cans, bottles, tools, furniture and cars that mesh sets lack."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
from numpy.random import Generator

from pointmac_ros.geometry.arrays import Floats
from pointmac_ros.geometry.shapes import Shape, join

_SEGMENTS = 32
_PRISM_RINGS = ((0, 0), (1, 0), (1, 1), (0, 1))
_SQUARE = np.array([[-1.0, -1], [1, -1], [1, 1], [-1, 1]])


def lathe(
    radii: Floats | list[float],
    heights: Floats | list[float],
    power: float = 2,
    segments: int = _SEGMENTS,
) -> Shape:
    """Sweep a profile round z along |x|^power + |y|^power = 1: a circle at 2, a square beyond."""
    angles = np.arange(segments) * 2 * np.pi / segments
    ring = np.stack([np.cos(angles), np.sin(angles)], axis=1)
    ring /= ((np.abs(ring) ** power).sum(1) ** (1 / power))[:, None]
    radius, height = np.r_[0, radii, 0], np.r_[heights[0], heights, heights[-1]]
    return _skin(np.dstack([radius[:, None, None] * ring, np.outer(height, np.ones(segments))]))


def cuboid(x: float, y: float, z: float, power: float = 200) -> Shape:
    """A block standing on the origin; a lower `power` rounds its upright edges."""
    return lathe([1, 1], [0, z], power).scaled([x / 2, y / 2, 1])


def slab(low: Sequence[float], high: Sequence[float]) -> Shape:
    """An exact box between two corners, of few triangles."""
    return _prism((_SQUARE + 1) / 2, 1).scaled(np.subtract(high, low)).moved(low)


def arc(radius: float, sweep: float, thickness: Floats) -> Shape:
    """A closed tube bent round y and centred on +x, with a radius for each of its rings."""
    along = np.linspace(-sweep / 2, sweep / 2, len(thickness))
    along, thickness = np.r_[along[0], along, along[-1]][:, None], np.r_[0, thickness, 0][:, None]
    around = np.arange(12) * np.pi / 6
    reach, y = radius + thickness * np.cos(around), thickness * np.sin(around)
    return _skin(np.dstack([reach * np.cos(along), y, reach * np.sin(along)]))


def _skin(rings: Floats) -> Shape:
    """The surface through closed rings (R, S, 3)."""
    index = np.arange(rings.shape[0] * rings.shape[1]).reshape(rings.shape[:2])
    a, b, c, d = index[:-1], np.roll(index[:-1], -1, 1), np.roll(index[1:], -1, 1), index[1:]
    return Shape(rings.reshape(-1, 3), np.stack([a, b, c, a, c, d], axis=-1).reshape(-1, 3))


def _between(rng: Generator, low: float, high: float) -> float:
    """Log-uniform, as sizes are."""
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def _polygon(rng: Generator, corners: int, nearest: float) -> Floats:
    """Corners (N, 2) anticlockwise round the origin, and from `nearest` to 1 away from it."""
    angles = (np.arange(corners) + rng.uniform(-0.35, 0.35, corners)) * 2 * np.pi / corners
    return rng.uniform(nearest, 1, (corners, 1)) * np.c_[np.cos(angles), np.sin(angles)]


def _prism(outline: Floats, height: float) -> Shape:
    middle, count = outline.mean(0), len(outline)
    rings = [
        np.c_[middle + scale * (outline - middle), np.full(count, z * height)]
        for scale, z in _PRISM_RINGS
    ]
    return _skin(np.array(rings))


def _box(rng: Generator) -> Shape:
    long = _between(rng, 0.05, 0.3)
    sides = long * np.array([rng.uniform(0.15, 0.8), rng.uniform(0.45, 1), 1])
    x, y, z = sides if rng.random() < 0.5 else rng.permutation(sides)
    return cuboid(x, y, z, power=200 if rng.random() < 0.75 else rng.uniform(4, 12))


def _can(rng: Generator) -> Shape:
    radius = _between(rng, 0.022, 0.065)
    height, lip = radius * _between(rng, 0.6, 4.5), rng.uniform(0, 0.004)
    can = lathe([radius, radius, radius - 0.002, radius - 0.003], [0, height, height, height - lip])
    return can if rng.random() < 0.85 else can.scaled([rng.uniform(0.5, 1), 1, 1])


def _bottle(rng: Generator) -> Shape:
    radius = _between(rng, 0.025, 0.065)
    shoulder, neck = rng.uniform(0.45, 0.82), rng.uniform(0.25, 0.6)
    heights = np.linspace(0, 1, 20)
    taper = np.clip((heights - shoulder) / (rng.uniform(0.3, 0.9) * (1 - shoulder)), 0, 1)
    waist = 1 + rng.uniform(0, 0.1) * np.sin(heights * rng.uniform(4, 12) + rng.uniform(0, 6))
    radii = radius * (waist + (neck - waist) * taper ** rng.uniform(1, 2.5))
    flat = rng.random() < 0.5
    bottle = lathe(radii, heights * radius * rng.uniform(3, 7), rng.uniform(2, 5) if flat else 2)
    depth = rng.uniform(0.45, 0.85) if flat else 1
    # Caps are round even where the body is flat.
    depths = depth + (1 - depth) * np.repeat(np.r_[0, taper, 1], _SEGMENTS)
    return replace(bottle, vertices=bottle.vertices * np.c_[depths, np.ones((len(depths), 2))])


def _vessel(rng: Generator, radius: float, height: float, foot: float, power: float = 2) -> Shape:
    """An open container whose base has `foot` times the radius of its rim."""
    rise = np.linspace(0, 1, 9) ** 1.5
    radii = radius * (foot + (1 - foot) * rise ** rng.uniform(0.5, 1))
    wall = radius * rng.uniform(0.03, 0.09)
    inner = wall + rise[::-1] * (height - wall)
    return lathe(np.r_[radii, radii[::-1] - wall], np.r_[rise * height, inner], power)


def _bowl(rng: Generator) -> Shape:
    radius = _between(rng, 0.05, 0.14)
    return _vessel(rng, radius, radius * rng.uniform(0.2, 0.9), rng.uniform(0.35, 0.7))


def _mug(rng: Generator) -> Shape:
    radius = _between(rng, 0.033, 0.075)
    height = radius * rng.uniform(1.6, 3.4)
    cup = _vessel(rng, radius, height, rng.uniform(0.7, 1.1))
    if rng.random() < 0.3:
        return cup
    handle = arc(height * rng.uniform(0.25, 0.38), 3.4, np.full(10, radius * rng.uniform(0.1, 0.2)))
    return join([cup, handle.moved([0.93 * radius, 0, 0.53 * height])])


def _produce(rng: Generator) -> Shape:
    if rng.random() < 0.4:
        girth = _between(rng, 0.012, 0.024) * np.sin(np.linspace(0.15, 3, 14)) ** 0.4
        sweep = rng.uniform(0.3, 2)
        return arc(rng.uniform(0.12, 0.24) / sweep, sweep, girth).turned("x", np.pi / 2)
    latitude = np.linspace(0, np.pi, 14)
    radii = np.sin(latitude) ** rng.uniform(0.6, 1) * (1 + rng.normal(0, 0.12) * np.cos(latitude))
    return lathe(radii, -np.cos(latitude)).scaled(np.full(3, _between(rng, 0.025, 0.08)))


def _tool(rng: Generator) -> Shape:
    """A grip with a head across its top and perhaps a foot: drills, hammers, brackets."""
    length = _between(rng, 0.08, 0.22)

    def bar(width: float, reach: float) -> Shape:
        return cuboid(width * rng.uniform(0.8, 1.3), width, reach, rng.choice([2, 3, 200]))

    width, reach = length * rng.uniform(0.12, 0.32), length * rng.uniform(0.4, 1.2)
    head = bar(width * rng.uniform(1, 1.6), reach).turned("y", np.pi / 2 + rng.normal(0, 0.12))
    parts = [bar(width, length), head.moved([-reach * rng.uniform(0.1, 0.5), 0, length])]
    if rng.random() < 0.5:
        x, y, z = width * rng.uniform([1.8, 1.3, 0.6], [3, 2, 1.4])
        foot = cuboid(x, y, z, power=8)
        return join([*parts, foot.moved([rng.uniform(0, 0.5) * width, 0, 0])])
    return join(parts).turned("x", np.pi / 2)


def _plate(rng: Generator) -> Shape:
    """Flat machine parts: discs, sectors, links and gears, with or without a hole."""
    radius, angles = _between(rng, 0.025, 0.09), np.arange(_SEGMENTS) * 2 * np.pi / _SEGMENTS
    thickness = radius * _between(rng, 0.03, 0.4)
    hole = rng.uniform(0.1, 0.7) * (rng.random() < 0.6)
    outline = np.ones(_SEGMENTS)
    if rng.random() < 0.2:
        outline -= 0.15 * (np.arange(_SEGMENTS) // 2 % 2)
    for _ in range(rng.integers(5)):  # straight cuts
        slant = np.cos(angles - rng.uniform(0, 2 * np.pi)).clip(1e-3)
        outline = np.minimum(outline, rng.uniform(0.35, 0.9) / slant)
    radii = np.array([np.full(_SEGMENTS, hole * outline.min()), outline])[[0, 1, 1, 0, 0]] * radius
    levels = np.outer([0, 0, thickness, thickness, 0], np.ones(_SEGMENTS))
    plate = _skin(np.dstack([radii * np.cos(angles), radii * np.sin(angles), levels]))
    return plate.scaled([1, rng.uniform(0.3, 1) if rng.random() < 0.5 else 1, 1])


def _profile(rng: Generator) -> Shape:
    """Cut and printed parts: an extruded polygon, perhaps with a hole and bosses."""
    radius, corners = _between(rng, 0.03, 0.09), int(rng.integers(4, 10))
    outline = radius * _polygon(rng, corners, nearest=0.35)
    thickness, hole = radius * _between(rng, 0.06, 0.6), rng.uniform(0, 0.6) * (rng.random() < 0.5)
    rings = zip([hole, 1, 1, hole, hole], [0, 0, thickness, thickness, 0], strict=True)
    parts = [_skin(np.array([np.c_[scale * outline, np.full(corners, z)] for scale, z in rings]))]
    for corner in outline[rng.permutation(corners)[: rng.choice([0, 0, 1, 2])]]:
        width = radius * rng.uniform(0.15, 0.4)
        boss = cuboid(width, width, thickness * rng.uniform(1.2, 2), rng.choice([2, 200]))
        parts.append(boss.moved([*(0.7 * corner), 0]))
    return join(parts)


def _housing(rng: Generator) -> Shape:
    """Milled and moulded parts: walls round a pocket, of which some are low or left out."""
    radius, corners = _between(rng, 0.035, 0.1), int(rng.integers(5, 9))
    outline = 0.7 * _SQUARE if rng.random() < 0.35 else _polygon(rng, corners, nearest=0.6)
    outline = radius * outline * [1, rng.uniform(0.5, 1)]
    pocket = outline * rng.uniform(0.35, 0.9)
    pocket += rng.uniform(0, 0.6) * rng.choice(outline - pocket)
    height = radius * _between(rng, 0.15, 0.8)
    parts = [_prism(outline, height * rng.uniform(0.12, 0.5))]
    for side in range(len(outline)):
        if share := rng.choice([1, rng.uniform(0.5, 0.9), 0], p=[0.6, 0.25, 0.15]):
            wall = np.array([outline[side - 1], outline[side], pocket[side], pocket[side - 1]])
            parts.append(_prism(wall, share * height))
    return join(parts).turned("x", np.pi * (rng.random() < 0.35))


def _turned(rng: Generator) -> Shape:
    """Tubs, jars, vases and paper cups: a random profile, closed, often under a lid."""
    radius, knots = _between(rng, 0.025, 0.07), int(rng.choice([2, 2, 3, 4, 5]))
    heights = np.r_[0, np.cumsum(rng.dirichlet(np.full(knots - 1, 2)))] * _between(rng, 0.8, 4.5)
    radii = rng.uniform(0.55, 1, knots)
    if rng.random() < 0.5:
        lid, top = radii[-1] * rng.uniform(0.8, 1.12), heights[-1] + rng.uniform(0.08, 0.35)
        radii, heights = (
            np.r_[radii, lid, lid * rng.uniform(0.8, 1)],
            np.r_[heights, heights[-1], top],
        )
    return lathe(radius * radii, radius * heights, 2 if rng.random() < 0.8 else rng.uniform(3, 8))


def _figure(rng: Generator) -> Shape:
    """Toys and appliances: rounded lumps and blocks on a body, the same on left and right."""
    latitude = np.linspace(0, np.pi, 7)
    lump = lathe(
        np.sin(latitude) ** rng.uniform(0.3, 1), -np.cos(latitude), rng.uniform(2, 3.5), 12
    )
    body = _between(rng, 0.03, 0.1) * rng.uniform([0.7, 0.4, 0.4], [1, 0.8, 1])
    parts = [lump.scaled(body)]
    for _ in range(rng.integers(1, 5)):
        kind = lump if rng.random() < 0.7 else slab([-1, -1, -1], [1, 1, 1])
        limb = kind.scaled(body.mean() * rng.uniform(0.15, [0.6, 0.5, 0.9]))
        paired, angle = rng.random() < 0.4, rng.uniform(-2.2, 2.2)
        place = body * [np.sin(angle), paired * rng.uniform(0.5, 1), np.cos(angle)]
        limb = limb.turned("y", angle + rng.normal(0, 0.4)).moved(place)
        parts += [limb, limb.scaled([1, -1, 1])] if paired else [limb]
    return join(parts)


def _bracket(rng: Generator) -> Shape:
    """Bent sheet and extrusions: L, U and T."""
    x, y, z = _between(rng, 0.04, 0.14) * rng.uniform([0.6, 0.3, 0.25], 1)
    wall = _between(rng, 0.002, 0.01)
    places = [[0], [0, x - wall], [(x - wall) / 2]][rng.integers(3)]
    walls = [slab([place, 0, 0], [place + wall, y, z]) for place in places]
    return join([slab([0, 0, 0], [x, y, wall]), *walls])


def _shaft(rng: Generator) -> Shape:
    """Turned parts: bolts, flanges and stepped shafts."""
    steps, radius = rng.integers(2, 5), _between(rng, 0.01, 0.045)
    levels = np.r_[0, np.cumsum(rng.dirichlet(np.ones(steps)))] * radius * _between(rng, 0.8, 6)
    return lathe(np.repeat(radius * rng.uniform(0.3, 1, steps), 2), np.repeat(levels, 2)[1:-1])


def _bin(rng: Generator) -> Shape:
    radius, power = _between(rng, 0.13, 0.35), rng.choice([2, 2, 6, 30])
    height, foot = radius * rng.uniform(1.2, 4), rng.uniform(0.7, 1)
    if rng.random() < 0.5:
        return _vessel(rng, radius, height, foot, power)
    heights = [0, height, height * rng.uniform(1, 1.15)]
    return lathe([radius * foot, radius, radius * rng.uniform(0.3, 0.9)], heights, power)


def _legs(rng: Generator, x: float, y: float, height: float) -> list[Shape]:
    """Four legs, or a column on a disc or a star, under a top of x by y."""
    width, style = _between(rng, 0.02, 0.07), rng.random()
    if style < 0.7:
        leg, inset = cuboid(width, width, height, rng.choice([2, 200])), rng.uniform(0.38, 0.48)
        return [leg.moved([i * x * inset, j * y * inset, 0]) for i in (-1, 1) for j in (-1, 1)]
    column, reach = cuboid(1.5 * width, 1.5 * width, height, 2), min(x, y) * rng.uniform(0.35, 0.6)
    if style < 0.85:
        return [column, cuboid(2 * reach, 2 * reach, 0.03, 2)]
    spoke, count = cuboid(reach, 0.04, 0.06).moved([reach / 2, 0, 0]), rng.integers(3, 6)
    return [column, *(spoke.turned("z", 2 * np.pi * k / count) for k in range(count))]


def _table(rng: Generator) -> Shape:
    x, height = _between(rng, 0.45, 1.1), rng.uniform(0.35, 0.8)
    y, round_top = x * _between(rng, 1, 2), rng.random() < 0.3
    thickness = _between(rng, 0.02, 0.12)
    if round_top:
        top, legs = cuboid(x, x, thickness, 2), _legs(rng, 0.7 * x, 0.7 * x, height)
    else:
        top, legs = cuboid(x, y, thickness), _legs(rng, x, y, height)
    return join([top.moved([0, 0, height]), *legs])


def _seat(rng: Generator) -> Shape:
    """Chairs, armchairs and sofas."""
    padded = rng.random() < 0.4
    low, high = (
        ([0.6, 0.6, 0.1], [0.95, 2, 0.25]) if padded else ([0.4, 0.4, 0.02], [0.55, 0.6, 0.08])
    )
    x, y, pad = rng.uniform(low, high)
    level, power = rng.uniform(0.38, 0.52), rng.choice([4, 10, 200])
    clearance = rng.uniform(0.02, 0.2) if padded else level - pad
    tall = rng.uniform(0.3, 0.6)
    back = cuboid(pad, y, tall, power).turned("y", rng.uniform(0, 0.3))
    parts = [
        cuboid(x, y, level - clearance, power).moved([0, 0, clearance]),
        back.moved([(x - pad) / 2, 0, level - 0.02]),
        *_legs(rng, x, y, clearance),
    ]
    if rng.random() < (0.85 if padded else 0.3):
        rise = rng.uniform(0.12, 0.25)
        depth = rise if padded else 0.03
        for side in ((pad - y) / 2, (y - pad) / 2):
            parts.append(cuboid(x, pad, depth, power).moved([0, side, level + rise - depth]))
            parts.append(cuboid(pad, pad, rise).moved([(pad - x) / 2, side, level]))
    return join(parts)


def _car(rng: Generator) -> Shape:
    """From city cars to vans: cross-sections along a roofline, on four wheels."""
    length = float(np.clip(rng.normal(4.3, 0.6), 2.5, 5.8))
    width = 1.1 + 0.155 * length + rng.normal(0, 0.06)
    kind = rng.choice(["saloon", "hatchback", "van"], p=[0.35, 0.35, 0.3])
    tall = 1.4 + rng.exponential(0.15) + 0.25 * (kind == "van")
    belt, floor, bonnet = (
        tall * rng.uniform(0.56, 0.68),
        rng.uniform(0.15, 0.25),
        rng.uniform(0.1, 0.3),
    )
    boot = {"saloon": rng.uniform(0.1, 0.18), "hatchback": 0.02, "van": 0.003}[kind]
    rear_window = rng.uniform(0.01, 0.06) if kind == "van" else rng.uniform(0.05, 0.17)
    knots = [0, boot, boot + rear_window, 0.84 - bonnet, 1 - bonnet, 0.97, 1]
    along = (1 - np.cos(np.linspace(0, np.pi, 28))) / 2
    roof = np.interp(along, knots, [0.7 * belt, belt, tall, tall, belt, 0.8 * belt, 0.55 * belt])
    half = width / 2 * (1 - rng.uniform(0.15, 0.4) * np.abs(2 * along - 1) ** _between(rng, 8, 30))
    narrowing = 0.9 - 0.2 * np.clip((roof - belt) / (tall - belt), 0, 1)
    y = half[:, None] * np.c_[np.tile([0.93, 1, 0.98], (28, 1)), narrowing, 0.6 * narrowing]
    z = np.c_[
        np.tile([floor, 0.5 * belt], (28, 1)), np.minimum(belt, roof - 0.05), roof - 0.04, roof
    ]
    x = np.outer(along - 0.5, np.full(10, length))
    rings = np.dstack([x, np.c_[y, -y[:, ::-1]], np.c_[z, z[:, ::-1]]])
    body = _skin(np.concatenate([rings[:1] * [1, 0, 1], rings, rings[-1:] * [1, 0, 1]]))
    wheel = cuboid(0.64, 0.64, 0.22, 2).turned("x", np.pi / 2).moved([0, 0.11, 0.32])
    axle, track = length / 2 - rng.uniform(0.16, 0.22) * length, width / 2 - 0.11
    return join([body, *(wheel.moved([i * axle, j * track, 0]) for i in (-1, 1) for j in (-1, 1))])


MAKERS: dict[str, tuple[Callable[[Generator], Shape], float]] = {
    "box": (_box, 0.14),
    "can": (_can, 0.07),
    "bottle": (_bottle, 0.09),
    "turned": (_turned, 0.08),
    "bowl": (_bowl, 0.03),
    "mug": (_mug, 0.05),
    "produce": (_produce, 0.02),
    "figure": (_figure, 0.09),
    "tool": (_tool, 0.06),
    "plate": (_plate, 0.04),
    "profile": (_profile, 0.04),
    "housing": (_housing, 0.06),
    "bracket": (_bracket, 0.03),
    "shaft": (_shaft, 0.02),
    "bin": (_bin, 0.03),
    "table": (_table, 0.03),
    "seat": (_seat, 0.05),
    "car": (_car, 0.07),
}
"""Each family's maker, and its share of the procedural shapes."""


def upright_shape(family: str, rng: Generator) -> Shape:
    """A new shape of one family, at rest on z = 0."""
    return replace(MAKERS[family][0](rng), family=f"procedural {family}").resting()


def procedural_shape(rng: Generator) -> Shape:
    """A new shape of any family. Small ones may lie on their side, or upside down."""
    family = str(rng.choice(list(MAKERS), p=[share for _, share in MAKERS.values()]))
    shape = upright_shape(family, rng)
    if shape.diagonal < 0.6 and rng.random() < 0.15:
        shape = shape.turned("zx", [rng.integers(2) * np.pi / 2, rng.integers(1, 3) * np.pi / 2])
    return shape.resting()
