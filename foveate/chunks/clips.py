"""Items that are the frames of clips. Each has its `clip` and its `frame_number` there."""

import numpy as np

from foveate.chunks.variables import Array

NEXT = "next_frame"


def following(clips: Array, numbers: Array) -> Array:
    """For each item, the position of the next frame of its clip, or -1.

    >>> following(np.array(["a", "b", "a", ""]), np.array([0, 0, 1, 0])).tolist()
    [2, -1, -1, -1]
    """
    order = np.lexsort((numbers, clips.astype(str)))
    positions = np.full(len(clips), -1)
    positions[order[:-1]] = order[1:]
    return np.where(are_consecutive(clips, numbers, positions), positions, -1)


def are_consecutive(clips: Array, numbers: Array, later: Array) -> Array:
    return (clips != "") & (clips[later] == clips) & (numbers[later] == numbers + 1)
