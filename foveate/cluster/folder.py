"""A sweep's output folder: the manifest, the ledger, and the results that users open."""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from pydantic_core import to_json
from xxhash import xxh3_128

from foveate import __version__
from foveate.chunks.group import Group, transaction
from foveate.chunks.location import PARTIAL, Address, Location
from foveate.cluster.sweep import Results
from foveate.datasets.spreadsheet import write_csv
from foveate.errors import FoveateError

FORMAT_VERSION = 1

REPORT = "report.html"
_FILES = ("results.csv", "failures.csv", REPORT)


class SweepFolder:
    """The manifest says `complete` only while the results beside it are those of the latest run."""

    def __init__(self, address: Address) -> None:
        self.location = Location.of(address)
        self.ledger = self.location / "ledger"
        self.arrays = self.location / "results.zarr"
        self._manifest = self.location / "manifest.json"
        self._lock = self.location / ".foveate-lock"
        self._earlier: dict[str, Any] = {}

    @contextmanager
    def claimed(self) -> Iterator["SweepFolder"]:
        """Hold the folder for one run."""
        ours = self._lock.exists() or self._read_manifest()
        for name in (
            () if ours else {*_FILES, "results.zarr", "manifest.json", "ledger"} & set(self.location.names())
        ):
            raise FoveateError(f"{self.location / name}: exists, and no sweep wrote it; choose another --out")
        with self._lock.locked(f"{self.location}: another sweep is running in this folder"):
            self._earlier = self._read_manifest()
            self._write_manifest(self._earlier | {"complete": False})
            for folder in (self.location, self.ledger):
                for name in folder.names():
                    if name.startswith(".") and name.endswith(PARTIAL):
                        (folder / name).remove()
            yield self

    def _read_manifest(self) -> dict[str, Any]:
        try:
            manifest = json.loads(self._manifest.read())
            version = int(manifest["format_version"]) if manifest["foveate"] == "sweep" else None
        except (FileNotFoundError, ValueError, KeyError, TypeError):
            return {}  # it holds nothing that cannot be worked out again
        if version and version > FORMAT_VERSION:
            raise FoveateError(f"{self.location}: format version {version} needs a newer Foveate")
        return manifest if version else {}

    def _write_manifest(self, manifest: dict[str, Any]) -> None:
        identity = {"foveate": "sweep", "format_version": FORMAT_VERSION}
        self._manifest.write(to_json(manifest | identity, indent=1, fallback=repr))

    def publish(self, results: Results, report: Callable[[Results], str]) -> None:
        """Write the tables and the report, unless the very same ones are there and intact."""
        signature = _signature(results)
        if (signature, checksum := self._checksum()) != (
            self._earlier.get("signature"),
            self._earlier.get("checksum"),
        ):
            self._write_arrays(results)
            self._write_tables(results)
            (self.location / REPORT).write(report(results).encode())
            checksum = self._checksum()
        self._write_manifest(
            {
                "complete": True,
                "failures": len(results.failures),
                "foveate_version": __version__,
                "sweep": results.sweep.definition.model_dump(exclude={"folder"}),
                "signature": signature,
                "checksum": checksum,
            }
        )

    def _checksum(self) -> str:
        checksum = xxh3_128()
        try:
            for name in _FILES:
                checksum.update((self.location / name).read())
            group = Group.open(self.arrays, "results")
            for name in group.arrays:
                group.read(name)
        except (FileNotFoundError, FoveateError):
            return ""
        return checksum.hexdigest()

    def _write_arrays(self, results: Results) -> None:
        try:
            Group.find(self.arrays, "results")
        except FoveateError:
            self.arrays.remove()  # damaged, and the ledger has it all
        with transaction(self.arrays, "results") as changes:
            changes.clear()
            changes.attributes.update(results.attributes)
            for name, (dims, values) in results.arrays.items():
                changes.write(name, values, dims)

    def _write_tables(self, results: Results) -> None:
        names, grid = results.sweep.names, results.sweep.grid
        points = np.array([configuration.point for configuration in grid.configurations], int)

        def settings(numbers: Any) -> dict[str, Any]:
            return {
                axis.name: axis.coordinate.astype(object)[points[numbers, at]]
                for at, axis in enumerate(grid.axes)
            }

        rows = {"item": np.repeat(names.astype(object), len(points))} | settings(
            np.tile(np.arange(len(points)), len(names))
        )
        write_csv(
            self.location / "results.csv",
            rows | {name: values.ravel() for name, values in results.scores.items()},
        )
        failed = {"item": np.array([failure.item for failure in results.failures], object)}
        failed |= settings(np.array([failure.configuration for failure in results.failures], int))
        failed["reason"] = np.array([failure.cause for failure in results.failures], object)
        write_csv(self.location / "failures.csv", failed)


def _signature(results: Results) -> str:
    """A hash of all that the published files show."""
    sweep = results.sweep
    signature = xxh3_128()
    shown = [__version__, sweep.definition, str(sweep.store.location), sweep.names.tolist(), results.failures]
    signature.update(to_json([shown, [step.key for step in sweep.grid.scorers]], fallback=repr))
    for values in results.scores.values():
        signature.update(values.data)
    return signature.hexdigest()
