"""The record of a scheduled job's runs."""

from collections.abc import Mapping
from datetime import datetime
from typing import Literal, NamedTuple

import numpy as np
from pydantic import AwareDatetime, BaseModel, ValidationError

from foveate.chunks.location import Location
from foveate.cluster.summary import Summary
from foveate.datasets.spreadsheet import write_csv
from foveate.errors import FoveateError

FORMAT_VERSION = 1


class Run(BaseModel):
    """It has a summary if the sweep finished, and otherwise an error."""

    started: AwareDatetime
    finished: AwareDatetime
    summary: Summary | None = None
    error: str = ""
    falls: list[str] = []


class Point(NamedTuple):
    time: datetime
    items: int
    configuration: str
    score: str
    mean: float


class History(BaseModel):
    foveate: Literal["history"] = "history"
    format_version: int = FORMAT_VERSION
    runs: list[Run] = []

    @classmethod
    def read(cls, folder: Location) -> "History":
        file = folder / "history.json"
        try:
            history = cls.model_validate_json(file.read())
        except FileNotFoundError:
            for name in {"history.csv", "history.html"} & set(folder.names()):
                raise FoveateError(f"{folder / name}: exists without history.json; move it away") from None
            return cls()
        except ValidationError:
            history = cls(format_version=0)
        if not {"foveate", "runs"} <= history.model_fields_set:
            raise FoveateError(f"{file}: damaged or not a history; restore it, or move it away to start anew")
        if history.format_version > FORMAT_VERSION:
            raise FoveateError(f"{file}: format version {history.format_version} needs a newer Foveate")
        return history

    @property
    def latest(self) -> Summary | None:
        return next((run.summary for run in reversed(self.runs) if run.summary and run.summary.means), None)

    @property
    def points(self) -> list[Point]:
        return [
            Point(run.started, run.summary.items, label, score, mean)
            for run in self.runs
            if run.summary
            for label, means in run.summary.means.items()
            for score, mean in means.items()
            if mean is not None
        ]

    def falls(self, summary: Summary, margins: Mapping[str, float]) -> list[str]:
        """A line for each mean that is worse than in the last finished run by more than its margin."""
        lines = []
        for label, before in (self.latest.means if self.latest else {}).items():
            for score, margin in margins.items():
                old, new = before.get(score), summary.means.get(label, {}).get(score)
                if old is None or new is None:
                    continue
                if (new - old if score in summary.lower_is_better else old - new) > margin:
                    change = f"worsened from {old:.4f} to {new:.4f}"
                    lines.append(f"{score} of {label} {change}; the margin is {margin:g}")
        return lines

    def write(self, folder: Location) -> None:
        (folder / "history.json").write(self.model_dump_json().encode())
        rows = [(point.time.isoformat(timespec="seconds"), *point[1:]) for point in self.points]
        columns = np.array(rows, object).reshape(-1, len(Point._fields)).T
        write_csv(folder / "history.csv", dict(zip(Point._fields, columns, strict=True)))
