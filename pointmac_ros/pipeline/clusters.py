"""A labelled frame to its objects' clusters: cleaned, filtered, and with the hints that hold."""

from collections.abc import Callable

import numpy as np

from pointmac_ros.completion.cluster import Cluster
from pointmac_ros.errors import input_log
from pointmac_ros.geometry.arrays import Floats, Ints, Mask, lengths
from pointmac_ros.geometry.depth_image import DepthImage
from pointmac_ros.geometry.masks import bounding_windows, confirmed_region, surrounding_label
from pointmac_ros.geometry.outliers import off_support
from pointmac_ros.geometry.planes import dominant_plane, heights
from pointmac_ros.geometry.ranks import bounds
from pointmac_ros.geometry.sampling import subsample
from pointmac_ros.geometry.search import distances_to
from pointmac_ros.pipeline.filters import in_workspace, is_wanted, off_robot
from pointmac_ros.pipeline.frame import MOST_OBJECTS, Frame, FrameObject, Source, check_count
from pointmac_ros.pipeline.settings import Settings

_Members = tuple[Floats, Mask | None]
"""An object's points and, in an image, which of them lie along its mask's border."""

_BACKGROUND_SAMPLES = 4096
_MOST_SLIVERS = 8


def find_objects(frame: Frame, settings: Settings) -> list[FrameObject]:
    """By rising label."""
    assert frame.labels is not None
    # Modulo 2³², since -1 in the usual uint32 field arrives as 4294967295.
    ignored = {label % 2**32 for label in (frame.background, *settings.ignore_labels)}

    def is_object(label: int) -> bool:
        if frame.sources is None:
            return label % 2**32 not in ignored
        return label in frame.sources and is_wanted(frame.sources[label], settings)

    if isinstance(frame.data, DepthImage):
        groups = _groups_in_image(frame.data, frame.labels, frame.background, is_object)
    else:
        rows = groups_of(frame.labels, "labels", is_object)
        groups = {label: (frame.data.take(rows[label], axis=0), None) for label in rows}
    plane = frame.support
    if plane is None and groups:
        sample, indices = frame.sample(_BACKGROUND_SAMPLES)
        background = sample[~np.isin(frame.labels.ravel()[indices], list(groups))]
        some = np.concatenate([subsample(points, 32) for points, _ in groups.values()])
        plane = support_under(background, some, frame.up)

    objects = []
    for label, members in groups.items():
        if cluster := _cluster_of(*members, plane, frame, settings):
            source = Source(label) if frame.sources is None else frame.sources[label]
            number = 0 if frame.sources == {label: Source()} else label
            objects.append(FrameObject(source, cluster, id=number % 2**32))
    if any(found.cluster.sensor_origin is None for found in objects):
        for found in objects:  # the rays did not start where we assumed
            found.cluster.free_space = None
    return objects


def groups_of(
    values: Ints, noun: str, wanted: Callable[[int], bool] = lambda _: True
) -> dict[int, Ints]:
    """Where each wanted value stands, by rising value."""
    # Only runs of equal values are sorted, and an organised cloud has few.
    starts = np.flatnonzero(np.append(len(values) > 0, values[1:] != values[:-1]))
    names, owners = np.unique(values[starts], return_inverse=True)
    if len(names) > 2 * MOST_OBJECTS:  # too many even to ask about
        check_count(len(names), f"different {noun}")
    chosen = np.array([wanted(name) for name in names.tolist()], bool)
    check_count(int(chosen.sum()), f"different {noun}")
    runs = np.flatnonzero(chosen[owners])
    runs = runs[np.argsort(owners[runs], kind="stable")]
    sizes = np.diff(starts, append=len(values))[runs]
    rows = np.arange(sizes.sum()) + np.repeat(starts[runs] - (np.cumsum(sizes) - sizes), sizes)
    totals = np.bincount(owners[runs], sizes, len(names)).astype(np.int64)[chosen]
    return dict(zip(names[chosen].tolist(), np.split(rows, np.cumsum(totals)), strict=False))


def support_under(background: Floats, objects: Floats, up: Floats | None) -> Floats | None:
    """It is sought round the objects first: a small table shows less than the floor beyond it."""
    if not len(objects) or not len(background):
        return None
    sample, near = subsample(background, _BACKGROUND_SAMPLES), subsample(objects, 128)
    closest = distances_to(sample, near).argsort()[: len(sample) // 4]
    found = dominant_plane(sample[closest], up) or dominant_plane(background, up)
    if found is None:
        return None
    plane = found[0]
    # With nothing to say which way is up, it is the side that the objects are on.
    return -plane if up is None and np.median(heights(near, plane)) < 0 else plane


def _groups_in_image(
    image: DepthImage, labels: Ints, background: int, wanted: Callable[[int], bool]
) -> dict[int, _Members]:
    names, windows = bounding_windows(labels, background)
    check_count(len(names), "different labels")
    focal = min(image.camera.fx, image.camera.fy)
    regions = {
        label: confirmed_region(image.depth, focal, labels, label, window)
        for label, window in zip(names.tolist(), windows, strict=True)
        if wanted(label)
    }
    slivers = sum(region.is_sliver for region in regions.values())
    if slivers > max(_MOST_SLIVERS, len(regions) / 2):
        input_log.warning(
            "%d of the mask's %d values are only specks or outlines, as when a mask is smoothed, "
            "saved as JPEG or resized with interpolation; give each object one exact value",
            *(slivers, len(regions)),
        )
    largest = max((len(region.pixels) for region in regions.values()), default=0)
    if largest > labels.size / 3 and (label := surrounding_label(labels)) in regions:
        input_log.warning(
            "the mask's value %d lies all round the image, as a background would; give the "
            "background 0, or add that value to ignore_labels",
            label,
        )
    return {
        label: (image.points(region.pixels), region.on_border)
        for label, region in regions.items()
        if len(region.pixels)
    }


def _cluster_of(
    points: Floats, on_border: Mask | None, plane: Floats | None, frame: Frame, settings: Settings
) -> Cluster | None:
    """None for what is the robot's, or lies outside the workspace."""
    kept = off_robot(points, frame, settings)
    if settings.robot and not kept.all() and kept.sum() < settings.min_points:
        return None
    some = subsample(points[kept] if settings.robot else points, 256)
    low, high = bounds(some, 0.02)  # so that an outlier does not move them
    if (
        settings.has_workspace
        and not in_workspace(bounds(some, 0.49).mean(0, keepdims=True), frame, settings)[0]
    ):
        return None
    diagonal = float(lengths(high - low))

    if plane is not None:
        lowest, highest = bounds(heights(some, plane), 0.02)
        # A plane not known to be level may be the wall behind, so the object must come close.
        level = frame.up is not None or frame.support is not None
        if lowest > -0.25 * highest - settings.support_clearance and (level or lowest < diagonal):
            kept &= off_support(points, plane, settings.support_clearance, on_border)
        else:
            plane = None

    # A file may be centred on its object, and then its origin is not where the sensor was.
    centred = frame.sensor_is_assumed and max(*low, *-high) < 0.1 * diagonal
    sensor = None if centred else frame.sensor_origin
    cluster = Cluster(points).replace(
        sensor_origin=sensor, up=frame.up, support_plane=plane, free_space=frame.free_space
    )
    return cluster.where(kept) if kept.any() else cluster
