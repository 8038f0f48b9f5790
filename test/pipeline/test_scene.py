"""Collision shapes, grasps, and the rules by which a planner's scene changes."""

from dataclasses import replace

import numpy as np
import pytest
import trimesh
from stage import CAN, CARTON, pipeline_with, shoot, surface_of

from pointmac_ros import InputError
from pointmac_ros.geometry.boxes import Box
from pointmac_ros.geometry.grasps import antipodal_grasp
from pointmac_ros.geometry.hulls import lofted_hull
from pointmac_ros.geometry.poses import Pose
from pointmac_ros.geometry.shapes import join
from pointmac_ros.pipeline.collision_shapes import collision_shape
from pointmac_ros.pipeline.scene import Scene
from pointmac_ros.simulation.procedural import cuboid

NAME = "pointmac_1"


class Planner:
    """A scene, fed by a pipeline, and the outlines that its diffs add up to."""

    def __init__(self, **settings):
        self.pipeline, self.scene = pipeline_with(**settings), Scene()
        self.world, self._stamp = {}, 0

    def look(self, shapes, held=(), frames=1, **view):
        """The names added and removed."""
        shot, added, removed = shoot(shapes, **view), [], []
        for _ in range(frames):
            self._stamp += 1
            objects = self.pipeline.complete(frame := shot.frame(self._stamp))
            diff = self.scene.update(
                objects, shot.pose, frame.free_space, held, self.pipeline.settings
            )
            self.world |= {name: shape.outline() for name, shape in diff.added.items()}
            self.world = {name: o for name, o in self.world.items() if name not in diff.removed}
            self.shapes, added, removed = (
                diff.added,
                added + list(diff.added),
                removed + diff.removed,
            )
        return added, removed


def inside(mesh, points):
    """By the solid angle that the triangles fill round each point."""
    a, b, c = (mesh.vertices[mesh.triangles][None] - points[:, None, None]).transpose(2, 0, 1, 3)
    la, lb, lc = np.linalg.norm([a, b, c], axis=-1)
    below = la * lb * lc + (a * b).sum(-1) * lc + (b * c).sum(-1) * la + (c * a).sum(-1) * lb
    return np.arctan2((a * np.cross(b, c)).sum(-1), below).sum(1) > np.pi


@pytest.mark.parametrize("seed", range(5))
def test_a_hull_is_closed_and_holds_a_ball_round_every_point(seed):
    rng = np.random.default_rng(seed)
    points, radii = rng.normal(size=(40, 3)) * rng.uniform(0, 1, 3), rng.uniform(0.01, 0.2, 40)
    mesh, directions = lofted_hull(points, radii, -np.inf), rng.normal(size=(40, 3))
    solid = trimesh.Trimesh(*mesh, process=False)
    assert solid.is_watertight and solid.is_winding_consistent and solid.volume > 0
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    assert inside(mesh, points + 0.99 * radii[:, None] * directions).all()


@pytest.mark.parametrize(("row", "growth"), [(-1, 0), (0, 0.5)])
def test_a_far_point_swells_a_collision_shape_only_if_it_was_measured(row, growth):
    pipeline = pipeline_with()
    (item,) = pipeline.complete(shoot([CAN]).frame())
    before, result = collision_shape(item, Pose(), pipeline.settings).box, item.completion
    points = result.points.copy()
    points[row] = result.box.center + (0.5 + result.box.size[0] / 2) * result.box.rotation[:, 0]
    item.completion = replace(result, points=points)
    after = collision_shape(item, Pose(), pipeline.settings).box
    assert after.size - before.size == pytest.approx([growth, 0, 0], abs=0.02)


@pytest.mark.parametrize("kind", ["mesh", "box"])
def test_a_shape_holds_the_object_snugly_and_stops_at_the_support(kind):
    planner, truth = Planner(collision_shape=kind), surface_of(CARTON, 600)
    planner.look([CARTON])
    shape, truth = planner.shapes[NAME], truth[truth[:, 2] > 0.002]
    local = (truth - shape.box.center) @ shape.box.rotation
    assert (inside(shape.mesh, local) if shape.mesh else shape.box.contains(truth)).mean() > 0.98
    assert shape.outline()[:, 2].min() == pytest.approx(0, abs=0.002)
    assert shape.box.size == pytest.approx([0.15, 0.08, 0.19], abs=0.025)


def test_a_shape_is_sent_again_only_past_the_deadband():
    planner = Planner()
    assert planner.look([CAN], frames=2) == ([NAME], [])
    assert planner.look([CAN.moved([0.003, 0, 0])]) == ([], [])
    assert planner.look([CAN.moved([0, 0.04, 0])]) == ([NAME], [])


def test_an_object_goes_only_when_its_place_is_seen_through():
    planner, screen = Planner(ignore_labels=[0, 2]), cuboid(0.02, 0.3, 0.4).moved([0.2, 0, 0])
    planner.look([CAN])
    assert planner.look([CAN, screen], frames=5) == ([], [])
    assert planner.look([CAN], frames=5, target=(0, 0.6, 0)) == ([], [])
    assert planner.look([CAN], distance=0.2, target=(0, 0, 0.14)) == ([], [])
    assert planner.look([CAN]) == ([], [])
    assert planner.pipeline.tracker.tracks[0].id != 1
    assert planner.look([], frames=2) == ([], [])
    assert planner.look([]) == ([], [NAME])


def test_a_held_object_is_left_alone_whatever_its_track():
    # Completed in mid-air, the can is less certain, and its padding grows by about a centimetre.
    planner, lifted = Planner(collision_deadband=0.02), CAN.moved([0, 0.15, 0.1])
    planner.look([CAN])
    planner.scene.reconcile({}, attached=[NAME])
    planner.pipeline.tracker.reset()
    hand = Box(np.array([0, 0.15, 0.16]), np.eye(3), np.array([0.07, 0.07, 0.12]))
    assert planner.look([lifted], [hand], frames=4) == ([], [])
    planner.scene.reconcile({NAME: planner.world[NAME] + [0, 0.15, 0]}, attached=[])
    assert planner.look([CAN.moved([0, 0.15, 0])]) == ([], [])


def test_a_held_object_is_not_added_together_with_the_hand():
    planner, gripper = Planner(), cuboid(0.08, 0.12, 0.2).moved([0, 0, 0.17])
    held = Box(np.array([0, 0, 0.11]), np.eye(3), np.array([0.08, 0.08, 0.13]))
    both, beside = join([CAN.moved([0, 0, 0.05]), gripper]), CAN.moved([0, 0.12, 0])
    assert planner.look([both, beside], [held], distance=0.9) == (["pointmac_2"], [])


def test_a_copy_that_raced_its_attachment_is_removed():
    world = {NAME: np.eye(3), "fixture": np.eye(3)}
    assert Scene().reconcile(world, attached=[NAME, "fixture"]).removed == [NAME]


def test_a_shape_that_one_merged_frame_inflated_shrinks_again():
    planner, cans = Planner(), [CAN.moved([0, side, 0]) for side in (-0.042, 0.042)]
    for shapes in (cans, [join(cans)], cans):
        planner.look(shapes)
    assert [np.ptp(outline[:, 1]) < 0.11 for outline in planner.world.values()] == [True, True]


def test_after_a_restart_old_objects_keep_their_names_or_are_cleared():
    before, after = Planner(), Planner()
    before.look([CARTON.moved([0, -0.15, 0]), CAN.moved([0, 0.15, 0])])
    after.scene.reconcile(before.world | {"table": np.eye(3)}, attached=[])
    assert after.look([CAN.moved([0, 0.15, 0]), CAN.moved([0.15, 0, 0])], frames=3) == (
        ["pointmac_3"],
        [NAME],
    )
    assert after.scene.name_of(1) == "pointmac_2"
    for foreign in ("table", ""):
        with pytest.raises(InputError, match="no object of ours"):
            after.scene.remove([foreign])
    assert after.scene.remove([]).removed == ["pointmac_2", "pointmac_3"]


def test_a_grasp_closes_on_the_hidden_side_and_none_is_wider_than_the_gripper():
    shot = shoot([cuboid(0.06, 0.14, 0.18)], 20)
    result = pipeline_with().complete(shot.frame())[0].completion
    cloud = result.points, result.normals, result.uncertainty
    contacts = shot.pose.apply(antipodal_grasp(*cloud, up=shot.pose.rotation[2]).contacts)
    assert sorted(contacts[:, 0]) == pytest.approx([-0.03, 0.03], abs=0.005)
    assert np.linalg.norm(contacts[0, 1:] - contacts[1, 1:]) < 0.5 * 0.06
    assert antipodal_grasp(*cloud, opening=0.04) is None
    assert antipodal_grasp(*cloud[:2], result.uncertainty + 0.005) is None
