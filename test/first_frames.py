"""Run in a new process: for each input, print how often Numba worked after the warm-up."""

import json
from dataclasses import replace

import feeds
from numba.core.event import install_recorder
from stage import CAN, CARTON, pipeline_with, shoot

from pointmac_ros.pipeline.settings import INPUTS


def compilations():
    shapes = [CAN.moved([0, -0.1, 0]), CARTON.moved([0, 0.1, 0])]
    shots = [shoot(shapes, bearing) for bearing in (0, 50)]
    messages = [feeds.feeds(shot, shapes) for shot in shots]
    pipeline = pipeline_with(steps=1, threads=1)
    pipeline.warm_up()
    for index, input in enumerate(INPUTS):  # in turn from two sides, so that views are gathered
        shot, feed = shots[index % 2], messages[index % 2][input]
        settings = replace(pipeline.settings, input=input)
        with install_recorder("numba:compiler_lock") as recorder:  # held to load from disk too
            frame = feeds.read(settings, feed, world=shot.pose.inverse())
            assert len(pipeline.complete(frame, settings=settings)) == 2
        yield input, len(recorder.buffer)


if __name__ == "__main__":
    print(json.dumps(dict(compilations())))
