"""Messages into frames."""

import feeds
import numpy as np

from pointmac_ros.messages.assembly import FrameAssembler
from pointmac_ros.pipeline.settings import Settings


def cloud(seconds):
    return feeds.cloud(np.ones((1, 3)), seconds=seconds)


def test_clouds_of_one_cluster_each_are_put_back_into_frames():
    assembler = FrameAssembler(Settings(input="cluster_clouds"), lambda: None)
    clouds = [cloud(seconds) for seconds in (1, 1.001, 1.016)]
    assert [assembler.add("clusters", each, now=5.0) for each in clouds] == [[], [], clouds[:2]]
    assert [assembler.poll(now) for now in (5.01, 5.1, 5.2)] == [[], clouds[2:], []]


def test_each_message_is_paired_or_counted_and_a_jump_back_is_told_once():
    paired, unpaired, jumps = [], [], []
    assembler = FrameAssembler(Settings(input="boxes"), lambda: jumps.append(1), unpaired.append)

    def add(role, *seconds):
        for second in seconds:
            if frame := assembler.add(role, cloud(second), 0):
                paired.append([message.header.stamp.sec for message in frame])

    add("cloud", 1, 2, 3), add("detections", 3.01)
    assert (paired, sum(unpaired)) == ([[3, 3]], 2)
    add("cloud", *range(4, 44))  # ten more than the queue holds
    assert (sum(unpaired), jumps) == (12, [])
    add("detections", 1), add("cloud", 1)
    assert (paired[1:], sum(unpaired), jumps) == ([[1, 1]], 42, [1])
