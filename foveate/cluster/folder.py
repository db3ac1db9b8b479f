"""A sweep's output folder: the manifest, the ledger, and the results that users open."""

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np
from pydantic import ValidationError
from pydantic_core import to_json
from xxhash import xxh3_128

from foveate import __version__
from foveate.chunks.group import Group, transaction
from foveate.chunks.location import PARTIAL, Address, Location
from foveate.cluster.summary import Summary
from foveate.cluster.sweep import Results, Sweep
from foveate.datasets.spreadsheet import write_csv
from foveate.errors import FoveateError

FORMAT_VERSION = 1

REPORT = "report.html"
_POOLED = "pooled.csv"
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
        if not (self._lock.exists() or self._read_manifest()):
            for name in {*_FILES, _POOLED, "results.zarr", "manifest.json", "ledger"} & set(
                self.location.names()
            ):
                raise FoveateError(
                    f"{self.location / name}: exists, and no sweep wrote it; choose another --out"
                )
        with self._lock.locked(f"{self.location}: another sweep is running in this folder") as self._check:
            self._earlier = self._read_manifest()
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

    def up_to_date(self, sweep: Sweep) -> Summary | None:
        """The last run's summary, if nothing has changed since, nothing failed and its files are intact."""
        earlier = self._earlier
        if earlier.get("complete") and earlier.get("signature") == sweep.signature:
            with suppress(ValidationError):
                summary = Summary.model_validate(earlier.get("summary"))
                if not summary.failed and earlier.get("checksum") == self._checksum():
                    return summary.model_copy(
                        update={"computed": 0, "reused": summary.computed + summary.reused}
                    )
        return None

    def begin(self) -> None:
        self._write_manifest({"complete": False})

    def publish(self, results: Results, summary: Summary, report: str) -> None:
        self._check()
        self._write_arrays(results)
        self._write_tables(results)
        (self.location / REPORT).write(report.encode())
        definition = results.sweep.definition
        self._write_manifest(
            {
                "complete": True,
                "foveate_version": __version__,
                "sweep": definition.model_dump(exclude={"folder"})
                | {"store": str(results.sweep.store.location)},
                "summary": summary,
                "signature": results.sweep.signature,
                "checksum": self._checksum(),
            }
        )

    def _checksum(self) -> str:
        """Of every published byte. Empty if a file is missing."""
        checksum = xxh3_128()
        try:
            arrays = [
                self.arrays / file for file in sorted(self.arrays.files()) if ".foveate-lock" not in file
            ]
            names = [*_FILES, *{_POOLED} & set(self.location.names())]
            for file in [*(self.location / name for name in names), *arrays]:
                checksum.update(file.read())
        except FileNotFoundError:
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

        rows = {"item": np.repeat(names, len(points))}
        rows |= settings(np.tile(np.arange(len(points)), len(names)))
        rows |= {name: values.ravel() for name, values in results.scores.items()}
        write_csv(self.location / "results.csv", rows)
        if results.pooled_scores:
            write_csv(self.location / _POOLED, settings(np.arange(len(points))) | results.pooled_scores)
        elif self._earlier.get("summary", {}).get("pooled"):
            (self.location / _POOLED).remove()
        failed = {"item": np.array([failure.item for failure in results.failures], object)}
        failed |= settings(np.array([failure.configuration for failure in results.failures], int))
        failed["reason"] = np.array([failure.cause for failure in results.failures], object)
        write_csv(self.location / "failures.csv", failed)
