"""Workers as jobs of a batch system, through dask-jobqueue."""

import inspect
import logging
import re
import shlex
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from tempfile import mkdtemp
from typing import Any

import dask
from distributed import Client
from distributed.deploy.spec import ProcessInterface
from platformdirs import user_state_path

from foveate.chunks.runner import worker_count
from foveate.cluster import BATCH_SYSTEMS
from foveate.cluster.clients import DASHBOARD, LOOPBACK, our_scheduler
from foveate.cluster.definition import read_toml
from foveate.cluster.fleet import Fleet
from foveate.cluster.keys import create_key, security_from
from foveate.errors import FoveateError, located, reason, unknown

_DEFAULTS = {"cores": 1, "memory": "4GB"}
_DEFAULT_WORKERS = 16
_OURS_TO_SET = frozenset(("self", "scheduler", "name", "security", "protocol", "worker_command"))
# The seconds in a wall time's first field, when it has one field and when it has two.
_FIRST_UNIT = {"slurm": (60, 60), "lsf": (60, 3600), "oar": (3600, 3600)}


def wall_seconds(walltime: str, system: str) -> int | None:
    """A wall time as the system reads it; None if it sets no limit.

    >>> [wall_seconds(text, "slurm") for text in ("30", "1:30", "1:00:00", "2-12", "UNLIMITED")]
    [1800, 90, 3600, 216000, None]
    >>> wall_seconds("1:30", "lsf"), wall_seconds("90", "pbs")
    (5400, 90)
    """
    if walltime.upper() in ("", "UNLIMITED", "INFINITE"):
        return None
    if not (found := re.fullmatch(r"(?:(\d+)-)?(\d+(?::\d+){0,2})", walltime)):
        raise FoveateError(f'walltime={walltime!r}: write it as "HH:MM:SS"')
    fields = [int(field) for field in found[2].split(":")]
    unit = 3600 if found[1] or len(fields) == 3 else _FIRST_UNIT.get(system, (1, 60))[len(fields) - 1]
    return int(found[1] or 0) * 86400 + sum(field * unit // 60**at for at, field in enumerate(fields)) or None


def retirement(wall: int) -> list[str]:
    """Options that make a worker leave well before its wall time, and not together with the others."""
    margin = min(max(wall / 10, 20), 600, wall / 2)
    return ["--lifetime", f"{wall - margin:.0f}s", "--lifetime-stagger", f"{margin / 4:.0f}s"]


@contextmanager
def batch_cluster(name: str, workers: int | None) -> Iterator[tuple[Client, Fleet]]:
    """`name` is a batch system, or a TOML file with `system` and that system's settings in dask-jobqueue."""
    written = {"system": name} if name.lower() in BATCH_SYSTEMS else read_toml(Path(name))
    with located(name):
        settings = {key.replace("-", "_"): value for key, value in written.items()}
        system, most = str(settings.pop("system", "")).lower(), settings.pop("workers", _DEFAULT_WORKERS)
        if not isinstance(most, int):
            raise FoveateError(f"workers={most!r}: must be a whole number")
        most = worker_count(most if workers is None else workers)
        cluster_class = _cluster_class(system, settings)
        shared = _setting(settings, system, "shared_temp_directory") or user_state_path("foveate") / "jobs"
        # Workers read the key here, and leave their logs. mkdtemp keeps other users out.
        Path(shared).expanduser().mkdir(parents=True, exist_ok=True)
        folder = Path(mkdtemp(dir=Path(shared).expanduser().absolute()))
    try:
        create_key(folder / "cluster.pem")
        with located(name), our_scheduler():
            cluster = _start(cluster_class, job_settings(settings, system, folder), folder)
        with cluster, Client(cluster, set_as_default=False) as client, Fleet(cluster, folder, most) as fleet:
            yield client, fleet
    finally:
        (folder / "cluster.pem").unlink(missing_ok=True)
    shutil.rmtree(folder, ignore_errors=True)  # after an error, the logs stay


def _cluster_class(system: str, settings: Mapping[str, Any]) -> Any:
    if system not in BATCH_SYSTEMS:
        raise unknown("system", system, BATCH_SYSTEMS)
    try:
        import dask_jobqueue
    except ImportError:
        raise FoveateError("batch systems need the extra `hpc`: pip install 'foveate[hpc]'") from None
    cluster_class = getattr(dask_jobqueue, BATCH_SYSTEMS[system])
    accepted = {"scheduler_options", "shared_temp_directory"}
    for job_class in cluster_class.job_cls.__mro__[:-1]:
        accepted |= inspect.signature(job_class.__init__).parameters.keys() - _OURS_TO_SET
    for key in settings.keys() - accepted:
        raise unknown("key", key, [*accepted, "system", "workers"])
    if not shutil.which(command := cluster_class.job_cls.submit_command.split()[0]):
        raise FoveateError(f"{command} is not on this machine; run Foveate where jobs can be submitted")
    return cluster_class


def _setting(settings: Mapping[str, Any], system: str, key: str) -> Any:
    """From the file, or else from Dask's `jobqueue` configuration, or else our default."""
    section = settings.get("config_name", system)
    return settings.get(key) or dask.config.get(f"jobqueue.{section}.{key}", None) or _DEFAULTS.get(key)


def job_settings(settings: Mapping[str, Any], system: str, folder: Path) -> dict[str, Any]:
    def setting(key: str) -> Any:
        return _setting(settings, system, key)

    arguments = ["--dashboard-address", f"{LOOPBACK}:0", "--no-dashboard"]
    if (setting("scheduler_options") or {}).get("host") in (LOOPBACK, "localhost"):
        arguments += "--host", LOOPBACK
    if wall := wall_seconds(str(setting("walltime") or ""), system):
        arguments += retirement(wall)
    return {
        **settings,
        "cores": setting("cores"),
        "memory": setting("memory"),
        "processes": setting("processes") or setting("cores"),
        "log_directory": setting("log_directory") or str(folder),
        "job_script_prologue": list(setting("job_script_prologue") or ()),
        "worker_extra_args": [*arguments, *(setting("worker_extra_args") or ())],
        "scheduler_options": {"dashboard_address": DASHBOARD, **(setting("scheduler_options") or {})},
    }


def _start(cluster_class: Any, settings: Mapping[str, Any], folder: Path) -> Any:
    class Job(cluster_class.job_cls):  # type: ignore[misc]
        """Leaves a mark when it ends, since dask-jobqueue cannot ask the batch system."""

        def __init__(self, scheduler: str, name: str, job_script_prologue: list[str], **rest: Any) -> None:
            mark = shlex.join(["trap", shlex.join(["touch", str(Fleet.mark(folder, name))]), "EXIT"])
            super().__init__(scheduler, name=name, job_script_prologue=[mark, *job_script_prologue], **rest)

        async def start(self) -> None:
            try:
                await super().start()
            except RuntimeError as error:
                # A job that never started would keep the cluster from closing.
                Fleet.mark(folder, self.name).write_text(
                    reason(error).rpartition("stderr:")[2] or "no reason"
                )
                await ProcessInterface.start(self)

    try:
        security = security_from(folder / "cluster.pem")
        return cluster_class(job_cls=Job, security=security, silence_logs=logging.CRITICAL, **settings)
    except (ValueError, TypeError, RuntimeError) as error:
        raise FoveateError(f"these settings do not start a cluster ({reason(error)})") from None
