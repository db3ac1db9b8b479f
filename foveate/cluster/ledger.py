"""Every score that a sweep's folder has ever computed, filed under what went into it.

A part is an `.npz` file that appears whole or not at all. Each of its arrays is named by a step's key and
has a row per item: the fingerprint of the item's inputs, and the step's scores.
"""

import io
import zipfile
from collections import defaultdict
from collections.abc import Mapping, Sequence
from time import monotonic
from tokenize import TokenError
from uuid import uuid4

import numpy as np
from xxhash import xxh3_64_intdigest

from foveate.chunks.location import Location
from foveate.chunks.scoring import Scored
from foveate.chunks.source import Source
from foveate.chunks.steps import Step
from foveate.chunks.variables import Array
from foveate.console import err

_SECONDS_BETWEEN_PARTS = 0.5
_MOST_PARTS = 8

Rows = dict[str, list[Array]]


class Ledger:
    def __init__(self, folder: Location, source: Source, steps: Sequence[Step]) -> None:
        self._folder = folder
        self._steps = steps
        digests = {name: source.digests(name) for name in set().union(*(step.sources for step in steps))}
        by_sources = {names: _fingerprints(names, digests) for names in {step.sources for step in steps}}
        self._fingerprints = [by_sources[step.sources] for step in steps]
        self._pending: Rows = defaultdict(list)
        self._flushed = float("-inf")

    def recall(self, scored: Scored) -> None:
        """Fill in the results that earlier runs left."""
        rows = self._read(self._parts(), {step.key for step in self._steps})
        for number, step in enumerate(self._steps):
            if step.key in rows:
                known, wanted = np.concatenate(rows.pop(step.key)), self._fingerprints[number]
                order = np.argsort(known["fingerprint"])
                at = order[np.searchsorted(known["fingerprint"][order], wanted).clip(max=len(order) - 1)]
                found = scored.done[:, number] = known["fingerprint"][at] == wanted
                scored.values[number][found] = known["scores"][at[found]]

    def record(self, items: Array, part: Scored) -> None:
        for number in np.flatnonzero(part.done.any(axis=0)).tolist():
            done, values = part.done[:, number], part.values[number]
            rows = np.empty(done.sum(), [("fingerprint", "<u8"), ("scores", "<f8", values.shape[1:])])
            rows["fingerprint"], rows["scores"] = self._fingerprints[number][items[done]], values[done]
            self._pending[self._steps[number].key].append(rows)

    def pulse(self) -> None:
        if monotonic() - self._flushed > _SECONDS_BETWEEN_PARTS:
            self.flush()

    def flush(self) -> None:
        if self._pending:
            self._write(self._pending)
            self._pending.clear()
            self._flushed = monotonic()

    def compact(self) -> None:
        """Merge many parts into one. They are removed only once it is written."""
        if len(parts := self._parts()) > _MOST_PARTS:
            self._write(self._read(parts))
            for part in parts:
                part.remove()

    def _parts(self) -> list[Location]:
        return [self._folder / name for name in self._folder.names() if name.endswith(".npz")]

    def _write(self, rows: Rows) -> None:
        buffer = io.BytesIO()
        np.savez(buffer, allow_pickle=False, **{key: np.concatenate(arrays) for key, arrays in rows.items()})
        (self._folder / f"{uuid4().hex}.npz").write(buffer.getvalue())

    def _read(self, parts: Sequence[Location], keys: set[str] | None = None) -> Rows:
        rows: Rows = defaultdict(list)
        for part in parts:
            data = part.read()
            try:
                with np.lib.npyio.NpzFile(io.BytesIO(data), allow_pickle=False) as arrays:
                    found = {key: arrays[key] for key in arrays if keys is None or key in keys}
            except (zipfile.BadZipFile, ValueError, EOFError, SyntaxError, NotImplementedError, TokenError):
                err.print(f"{part} is damaged; the results that it held are computed again.")
                part.remove()
                continue
            for key, array in found.items():
                rows[key].append(array)
        return rows


def _fingerprints(names: frozenset[str], digests: Mapping[str, Array]) -> Array:
    rows = np.stack([digests[name] for name in sorted(names)], axis=1).astype("<u8")
    return np.fromiter((xxh3_64_intdigest(row.data) for row in rows), np.uint64, len(rows))
