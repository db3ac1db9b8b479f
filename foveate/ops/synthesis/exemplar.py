"""The one exemplar engine: take the front's best patches, match them, copy, and repeat."""

import heapq

import cv2
import numpy as np

from foveate.chunks.jit import f32, kernel, unsigned
from foveate.chunks.variables import Array
from foveate.errors import FoveateError
from foveate.ops.synthesis.matching import NOT_A_SOURCE, RUN, nearest_patches, terms_of
from foveate.ops.synthesis.priority import (
    HOLE,
    KNOWN,
    OUTSIDE,
    Canvas,
    Rules,
    confidence,
    on_front,
    priority,
    update_tensor,
)


def fill_from_exemplars(colours: Array, holes: Array, depth: Array, rules: Rules) -> None:
    """Fill the holes of float32 RGB. Colours and `depth` run from 0 to 255."""
    sources, radius = _sources(holes, rules.patch)
    margin, (height, width), gain = radius + 3, holes.shape, f32(np.sqrt(rules.depth_weight or 1))
    inner = slice(margin, margin + height), slice(margin, margin + width)
    shape = height + 2 * margin, width + 2 * margin + RUN
    planes, state = np.zeros((4, *shape), np.float32), np.full(shape, OUTSIDE, np.uint8)
    for plane, values in zip(planes, (*cv2.split(colours), depth * gain), strict=True):
        plane[inner] = values
    state[inner] = ~holes
    barred = np.full(shape, NOT_A_SOURCE)
    barred[inner][sources] = 0
    canvas = Canvas(planes, state, (state == KNOWN).astype(np.float32), np.zeros((*shape, 3), np.float32))
    # A window deep inside a hole holds no source, so it moves to the nearest one.
    _, labels = cv2.distanceTransformWithLabels(
        (barred != 0).view(np.uint8), cv2.DIST_L1, 3, labelType=cv2.DIST_LABEL_PIXEL
    )
    _fill(
        canvas,
        rules._replace(patch=radius, step=rules.step * float(gain)),
        barred,
        labels,
        np.flatnonzero(barred == 0),
    )
    colours[holes] = planes[:3, *inner][:, holes].T


def _sources(holes: Array, radius: int) -> tuple[Array, int]:
    """The centres of wholly known patches. If there is none, patches shrink until there is."""
    for fitting in range(radius, 0, -1):
        square = np.ones((2 * fitting + 1,) * 2, np.uint8)
        if (sources := cv2.erode((~holes).view(np.uint8), square, borderValue=0).view(bool)).any():
            return sources, fitting
    raise FoveateError('no 3x3 patch is known, so there is nothing to copy from; use method="smooth"')


@kernel()
def _fill(canvas: Canvas, rules: Rules, barred: Array, labels: Array, sources: Array) -> None:
    height, width = canvas.state.shape
    offsets = np.empty(4 * (2 * rules.patch + 1) ** 2, np.intp)
    values, best = np.empty(len(offsets), np.float32), np.empty(rules.neighbours, np.float32)
    places = np.zeros(rules.neighbours, np.intp)
    # The heap keeps outdated entries; `current` tells them from the live ones.
    heap, current, live = [(0.0, 0)], np.zeros(height * width), 0
    live += _renew(canvas, rules, 1, 1, height - 2, width - 2, heap, current)
    while live:
        chosen = []
        for _ in range(max(1, int(rules.share * live))):
            negated, place = heapq.heappop(heap)
            while negated != current[place] or not negated:
                negated, place = heapq.heappop(heap)
            current[place] = 0
            chosen.append(place)
        live -= len(chosen)
        filled = []
        for place in chosen:
            y, x = place // width, place % width
            if canvas.state[y, x] == HOLE:
                count, near = terms_of(canvas, rules, y, x, offsets, values), sources[labels[y, x] - 1]
                reach = rules.window // 2
                row = min(max(y, near // width - reach), near // width + reach)
                column = min(max(x, near % width - reach), near % width + reach)
                nearest_patches(
                    canvas.planes, barred, rules, row, column, offsets[:count], values[:count], best, places
                )
                _paste(canvas, rules, y, x, best, places)
                filled.append(place)
        for place in filled:
            y, x, reach = place // width, place % width, rules.patch + 1
            live += _renew(canvas, rules, y - reach, x - reach, y + reach, x + reach, heap, current)


@kernel(inner=True)
def _renew(
    canvas: Canvas,
    rules: Rules,
    top: int,
    left: int,
    bottom: int,
    right: int,
    heap: list[tuple[float, int]],
    current: Array,
) -> int:
    """Work out the front's priorities within a box. Returns by how many pixels the front has grown."""
    state, width, grown = canvas.state, canvas.state.shape[1], 0
    front = []
    for y in range(top, bottom + 1):
        for x in range(left, right + 1):
            if current[y * width + x]:
                current[y * width + x], grown = 0, grown - 1
            if state[y, x] == HOLE and on_front(state, y, x):
                front.append((y, x))
    for y, x in front:
        for row in range(y - 2, y + 3):
            for column in range(x - 2, x + 3):
                if state[row, column] == KNOWN and not canvas.tensors[row, column, 0]:
                    update_tensor(canvas, row, column, 4 if rules.tensor and rules.depth_weight else 3)
        current[y * width + x] = -max(priority(canvas, rules, y, x), 1e-300)
        heapq.heappush(heap, (current[y * width + x], y * width + x))
    return grown + len(front)


@kernel(inner=True)
def _paste(canvas: Canvas, rules: Rules, y: int, x: int, best: Array, places: Array) -> None:
    """Fill the patch's hole with the mean of its matches, weighted by exp(-d / (d1 + d2))."""
    count, radius, (_, _, width) = int((best < NOT_A_SOURCE / 2).sum()), rules.patch, canvas.planes.shape
    weights = np.exp((best[0] - best[:count]) / (best[0] + best[min(1, count - 1)] + f32(1e-3)))
    weights /= weights.sum()
    inherited = max(confidence(canvas, y, x, radius), 1e-30)
    for c in range(3 if rules.full_depth else 4):
        plane = canvas.planes[c].reshape(-1)
        for j in range(-radius, radius + 1):
            for i in range(-radius, radius + 1):
                if canvas.state[y + j, x + i] == HOLE:
                    total = f32(0)
                    for k in range(count):
                        total += weights[k] * plane[unsigned(places[k] + j * width + i)]
                    plane[(y + j) * width + x + i] = total
    for row in range(y - radius, y + radius + 1):
        for column in range(x - radius, x + radius + 1):
            if canvas.state[row, column] == HOLE:
                canvas.state[row, column], canvas.confidence[row, column] = KNOWN, inherited
