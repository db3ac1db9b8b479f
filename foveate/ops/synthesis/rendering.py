"""The stages from one or two views to a new one, for any cameras."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from foveate.chunks.jit import f32
from foveate.chunks.variables import Array
from foveate.errors import FoveateError
from foveate.ops.filters.levels import as_rgb, full_scale, like
from foveate.ops.synthesis.contours import draw_contours, lift_contours, split_contours
from foveate.ops.synthesis.filling import fill_depth, guess_unknown
from foveate.ops.synthesis.projection import EMPTY, fill_cracks, pad, project_backward, project_forward


@dataclass(frozen=True)
class Source:
    """A view, with the matrix that takes it to the new one and its weight there. See `projection`."""

    image: Array
    nearness: Array
    matrix: Array
    tolerance: float
    weight: float = 1.0


class _Projected:
    """A source's geometry, in its own view and landed in the new one."""

    def __init__(self, source: Source, ghost: int, white: float) -> None:
        rgb = as_rgb(source.image)
        self.padded = pad(rgb)
        self.tolerance, self.weight = f32(source.tolerance), f32(source.weight)
        self.matrices = np.array([source.matrix, np.linalg.inv(source.matrix)], np.float32)
        self.nearness = guess_unknown(source.nearness, rgb, self.tolerance, white)
        main, self.nearest, self.contours = split_contours(self.nearness, ghost, self.tolerance)
        self.landed = project_forward(main, self.matrices[0])
        keeps_rows = np.array_equal(self.matrices[0, 1:3], np.eye(4)[1:3])
        for down, right in [(0, 1)] if keeps_rows else [(0, 1), (1, 0)]:
            fill_cracks(self.landed, main, self.matrices[1], self.tolerance, down, right)


class Rendering:
    """A new view before its holes are inpainted: float32 RGB `colours`, its `nearness`, and the `holes`."""

    def __init__(self, sources: Sequence[Source], ghost: int) -> None:
        if len({(source.image.ndim, source.image.dtype) for source in sources}) > 1:
            raise FoveateError("the two views must have the same type and channels")
        self._like, self.white = sources[0].image, full_scale(sources[0].image)
        self._views = views = [_Projected(source, ghost, self.white) for source in sources]
        self.tolerance = min(view.tolerance for view in views)
        self._front = front = (
            views[0].landed if len(views) == 1 else np.maximum(*(view.landed for view in views))
        )
        self.holes = front == EMPTY
        if self.holes.all():
            raise FoveateError(
                "nothing of the scene is inside the new view; check the cameras and the depth's unit"
            )
        self.colours, weights = np.zeros((*front.shape, 3), np.float32), np.zeros(front.shape, np.float32)
        for view in views:
            slack = f32(1.6) * self.tolerance
            project_backward(
                view.padded, view.landed, view.matrices[1], front, slack, view.weight, self.colours, weights
            )
        backs = np.array([view.matrices[1] for view in views])
        self.nearness = fill_depth(front, tuple(view.nearness for view in views), backs, self.tolerance)

    def finished(self) -> Array:
        """The view with its contours drawn, in the sources' type and channels.

        Opaque ones close their holes.
        """
        lifted = [
            lift_contours(
                view.padded,
                view.nearness,
                view.nearest,
                view.contours,
                view.matrices,
                self._front,
                view.tolerance,
                self.white,
            )
            for view in self._views
        ]
        weights = np.repeat([view.weight for view in self._views], [len(targets) for targets, _ in lifted])
        targets, layers = map(np.concatenate, zip(*lifted, strict=True))
        draw_contours(self.colours, targets, layers, weights, self.tolerance)
        opaque = layers[:, 3] < 0.5
        self.holes.reshape(-1)[targets[opaque]] = False
        np.maximum.at(self.nearness.reshape(-1), targets[opaque], layers[opaque, 4])
        return like(self.colours, self._like)
