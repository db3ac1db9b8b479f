"""Labels that stay the same from frame to frame."""

from collections.abc import Iterable, Iterator

import numpy as np

from foveate.chunks.jit import kernel
from foveate.chunks.variables import KNOWN, Array
from foveate.errors import FoveateError
from foveate.ops.segmentation.cracks import renumbered
from foveate.ops.segmentation.overlaps import Overlaps

# A region continues a track if their intersection over union is this much. A lost track waits so many frames.
_OVERLAP, _PATIENCE = 0.1, 10


class Tracker:
    """Follows one clip.

    It remembers where each track should be, also while one has merged with the background.
    """

    def __init__(self) -> None:
        self._expected: Array | None = None
        self._last_seen, self._frame = [0], 0

    def follow(self, labels: Array, flow: Array | None) -> Array:
        """The track of each distinct label, in their order. The flow leads to the next frame."""
        own, count = renumbered(labels)
        tracks, free = np.zeros(count, np.int32), np.unique(labels) != 0
        expected = np.zeros_like(own) if self._expected is None else self._expected
        if expected.shape != own.shape or (flow is not None and flow.shape[:2] != own.shape):
            raise FoveateError("a clip's labels and flows differ in size")
        table = Overlaps.of(own, expected)
        overlaps = table.shared / (np.sum(table.areas(), axis=0) - table.shared)
        for pair in np.argsort(-overlaps, kind="stable")[: np.count_nonzero(overlaps >= _OVERLAP)]:
            found, track = table.found[pair], table.true[pair]
            if free[found] and track and self._last_seen[track] < self._frame:
                tracks[found], free[found], self._last_seen[track] = track, False, self._frame
        tracks[free] = len(self._last_seen) + np.arange(free.sum())
        self._last_seen += [self._frame] * int(free.sum())
        ages, now = self._frame - np.array(self._last_seen), tracks[own]
        now = np.where((now == 0) & ((ages > 0) & (ages <= _PATIENCE))[expected], expected, now)
        self._expected = now if flow is None else _carried(now, np.nan_to_num(flow.astype(np.float32)))
        self._frame += 1
        return tracks


@kernel()
def _carried(tracks: Array, flow: Array) -> Array:
    moved, (height, width) = np.zeros_like(tracks), tracks.shape
    for (y, x), track in np.ndenumerate(tracks):
        across, down = x + flow[y, x, 0] + 0.5, y + flow[y, x, 1] + 0.5
        if track and 0 <= across < width and 0 <= down < height:
            moved[int(down), int(across)] = track
    return moved


def track_labels(labels: Iterable[Array], flows: Iterable[Array]) -> Iterator[Array]:
    """Renumber a clip's label maps so that each thing keeps its number. 0 stays 0.

    >>> still = [np.zeros((1, 3, 2))] * 2
    >>> [each.tolist() for each in track_labels([[[0, 1, 2]], [[0, 2, 1]]], still)]
    [[[0, 1, 2]], [[0, 1, 2]]]
    """
    tracker, rest = Tracker(), iter(flows)
    for each in map(KNOWN["labels"].check, labels):
        flow = next(rest, None)
        yield tracker.follow(each, None if flow is None else KNOWN["flow"].check(flow))[renumbered(each)[0]]
