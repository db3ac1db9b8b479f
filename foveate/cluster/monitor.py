"""A running sweep's state, for the dashboard."""

from collections import deque
from time import monotonic
from typing import TYPE_CHECKING
from uuid import uuid4

import numpy as np

from foveate.chunks.runner import Runner
from foveate.chunks.scoring import Scored
from foveate.chunks.variables import Array

if TYPE_CHECKING:
    from foveate.cluster.sweep import Sweep

_SECONDS_BETWEEN_EVENTS = 1
_RATE_OVER_EVENTS = 20
_SHOWN = 10


class Monitor:
    """Keeps running sums, so that an update costs the same however large the sweep."""

    def __init__(self, sweep: "Sweep", scored: Scored, runner: Runner) -> None:
        self._sweep, self._scored, self._runner = sweep, scored, runner
        self._id = uuid4().hex
        self._places = [sweep.grid.place(number, sweep.rank_by) for number in sweep.grid.distinct]
        self._sums, self._counts = np.zeros((2, len(self._places)))
        self._done = int(scored.done.all(axis=1).sum())
        self._history = deque([(monotonic(), self._done)], maxlen=_RATE_OVER_EVENTS)
        self._add(scored)
        self.publish("running")

    def _add(self, part: Scored) -> None:
        for at, (step, column) in enumerate(self._places):
            values = part.values[step][:, column]
            values = values[np.isfinite(values)]
            self._sums[at] += values.sum()
            self._counts[at] += len(values)

    def record(self, items: Array, part: Scored) -> None:
        self._done += len(items)
        self._add(part)

    def pulse(self) -> None:
        if monotonic() - self._history[-1][0] > _SECONDS_BETWEEN_EVENTS:
            self.publish("running")

    def publish(self, state: str) -> None:
        sweep, failures = self._sweep, self._scored.failures
        (then, before), now = self._history[0], monotonic()
        self._history.append((now, self._done))
        scored = np.flatnonzero(self._counts)
        means = self._sums[scored] / self._counts[scored]
        best = np.argsort(
            means if sweep.grid.scores[sweep.rank_by].lower_is_better else -means, kind="stable"
        )
        self._runner.announce(
            {
                "sweep": self._id,
                "title": sweep.definition.title,
                "state": state,
                "done": len(sweep.source) if state == "finished" else self._done,
                "total": len(sweep.source),
                "rate": (self._done - before) / (now - then) if self._done > before else 0.0,
                "failures": len(failures),
                "causes": list(
                    {f"item {sweep.names[item]}: {cause[:300]}": 0 for item, _, cause in failures[-50:]}
                )[-5:],
                "seconds": self._scored.seconds.most_common(),
                "score": sweep.rank_by,
                "ranking": [
                    (sweep.grid.label(sweep.grid.distinct[scored[at]]), float(means[at]))
                    for at in best[:_SHOWN]
                ],
            }
        )
