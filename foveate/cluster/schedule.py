"""A schedule file, and when its jobs are due."""

import shlex
from datetime import UTC, datetime, timedelta, tzinfo
from pathlib import Path
from typing import Annotated, Any
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from cronsim import CronSim, CronSimError
from pydantic import BaseModel, ConfigDict, Field, ValidationError
from tzlocal import get_localzone

from foveate.chunks.parameters import invalid
from foveate.cluster.definition import read_toml, resolved
from foveate.errors import FoveateError, located, unknown

# As in cron: a clock that goes back by more than this has been corrected, and the new time is believed.
_CLOCK_CORRECTION = timedelta(hours=3)
_SHORTHANDS = {"@hourly": "0 * * * *", "@daily": "0 0 * * *", "@weekly": "0 0 * * 0", "@monthly": "0 0 1 * *"}
_PREPARATIONS = ("import", "add", "run")

Margin = Annotated[float, Field(ge=0, allow_inf_nan=False)]


class ScheduledJob(BaseModel):
    """One `[[jobs]]` table."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    sweep: str
    out: str
    cron: str | None = None
    timezone: str | None = None
    before: list[str] = []
    margin: Margin | dict[str, Margin] | None = None
    store: str | None = None
    cluster: str = "local"
    workers: Annotated[int, Field(ge=1)] | None = None

    @property
    def zone(self) -> tzinfo:
        try:
            return ZoneInfo(self.timezone) if self.timezone else get_localzone()
        except (ZoneInfoNotFoundError, ValueError, OSError):
            raise FoveateError(f'unknown timezone {self.timezone!r}; write it as in "Europe/Paris"') from None

    @property
    def preparations(self) -> list[list[str]]:
        """The `before` lines as arguments of the `foveate` command. No shell sees them."""
        try:
            lines = [shlex.split(line.strip().removeprefix("foveate ")) for line in self.before]
        except ValueError as error:
            raise FoveateError(f"before: {str(error).lower()}") from None
        for line in (line for line in lines if not line or line[0] not in _PREPARATIONS):
            raise unknown("command in `before`", line[0] if line else "", _PREPARATIONS)
        return lines

    def next_run(self, last: datetime) -> datetime:
        """The first time on the schedule after the last run. If it has passed, the job is due, once.

        A time that daylight saving skips runs right after the gap, and one that it repeats runs once.
        """
        if not self.cron:
            raise FoveateError("has no `cron`; add one, or use --once")
        try:
            return next(
                CronSim(_SHORTHANDS.get(self.cron.lower(), self.cron), last.astimezone(self.zone))
            ).astimezone(UTC)
        except (CronSimError, StopIteration) as error:
            raise FoveateError(
                f"cron={self.cron!r}: {str(error).lower() or 'that time never comes'}"
            ) from None


def believed(last: datetime, now: datetime) -> datetime:
    """The time of the last run, unless the clock has since been put far back."""
    return now if last - now > _CLOCK_CORRECTION else last


def read_schedule(path: Path) -> list[ScheduledJob]:
    """The jobs, with their paths made relative to the file. Keys above the first job apply to all."""
    keys = read_toml(path)
    with located(path):
        tables = keys.pop("jobs", [{}])
        if not (isinstance(tables, list) and tables and all(isinstance(table, dict) for table in tables)):
            raise FoveateError("write each job under a line [[jobs]]")
        jobs = []
        for number, table in enumerate(tables, 1):
            with located(f"job {number}"):
                jobs.append(_job(keys | table, path.absolute().parent))
        if len({job.out.rstrip("/") for job in jobs}) < len(jobs):
            raise FoveateError("two jobs have the same `out`")
    return jobs


def _job(keys: dict[str, Any], folder: Path) -> ScheduledJob:
    for key in keys.keys() - ScheduledJob.model_fields.keys():
        raise unknown("key", key, [*ScheduledJob.model_fields, "jobs"])
    try:
        job = ScheduledJob(**keys)
    except ValidationError as error:
        raise invalid(error) from None
    # A mistake should show now, not at three in the morning.
    _ = job.preparations, job.zone, job.cron and job.next_run(datetime.now(UTC))
    paths = {"sweep": job.sweep, "out": job.out, "store": job.store}
    paths |= {"cluster": job.cluster} if job.cluster.lower().endswith(".toml") else {}
    return job.model_copy(update={key: resolved(folder, path) for key, path in paths.items() if path})
