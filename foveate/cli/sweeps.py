"""Commands that run sweeps."""

from math import nan
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from foveate import console
from foveate.cli.common import SCORE_FELL, ClusterOption, Workers, print_table, report_failures
from foveate.errors import FoveateError

if TYPE_CHECKING:
    from foveate.cluster.schedule import ScheduledJob
    from foveate.cluster.summary import Summary

_SHOWN = 10


def sweep(
    file: Path,
    /,
    *,
    out: str,
    store: Annotated[str | None, Parameter(help="Use this store in place of the file's.")] = None,
    cluster: ClusterOption = "local",
    workers: Workers = None,
) -> int:
    """Score every configuration of a sweep file, and write the results and a report.

    Parameters
    ----------
    file
        The sweep, in TOML.
    out
        The folder for results.csv, results.zarr and report.html. What it holds is not computed again.
    """
    from foveate.cluster.sweep import Sweep
    from foveate.sweeping import finish_sweep

    return _show(finish_sweep(Sweep.plan(file, store), out, cluster, workers, progress=True), out)


def _show(summary: "Summary", out: str) -> int:
    from foveate.cluster.folder import REPORT

    best = list(summary.means.items())[:_SHOWN]
    if best and summary.ceiling:
        best.insert(0, ("human ceiling", {name: summary.ceiling.get(name) for name in best[0][1]}))
    _print_scores(best)
    if summary.pooled:
        console.out.print("All items together:")
        _print_scores(list(summary.pooled.items())[:_SHOWN])
    counts = f"{summary.computed:,} results computed, {summary.reused:,} reused, {summary.failed:,} failed"
    console.out.print(f"{counts}. Report: {out.rstrip('/')}/{REPORT}")
    return report_failures(summary.causes)


def _print_scores(scores: list[tuple[str, dict[str, float | None]]]) -> None:
    rows = ((label, *(nan if value is None else value for value in own.values())) for label, own in scores)
    print_table(("configuration", *(scores[0][1] if scores else ())), rows)


def demo(
    *subjects: str,
    out: Path = Path("foveate-demo"),
    cluster: ClusterOption = "local",
    workers: Workers = None,
) -> int:
    """Import, sweep and report on each subject, with bundled photographs and no download.

    Parameters
    ----------
    subjects
        Only these, such as saliency or motion.
    out
        The folder for the stores, the sweep files and the results.
    """
    from foveate.cluster import connect

    console.out.print("Most truths here are simulated. The first run compiles kernels, for about a minute.")
    with connect(cluster, workers) as runner:
        from foveate.demo import run_demo

        summaries = run_demo(out, subjects, runner)
    rows = [
        (name, label, own.rank_by, means[own.rank_by])
        for name, own in summaries.items()
        for label, means in list(own.means.items())[:1]
    ]
    print_table(("subject", "best configuration", "by", "mean"), rows)
    console.out.print(f"Report: {out / 'report.html'}")
    return report_failures([cause for own in summaries.values() for cause in own.causes])


def schedule(file: Path, /, *, once: bool = False, job: int | None = None) -> int:
    """Run sweeps at set times, keep their history, and fail when a score falls.

    Parameters
    ----------
    file
        The schedule, in TOML.
    once
        Run every job now and exit, for cron, systemd or scrontab.
    job
        With --once, run only this job, counting from 1.
    """
    from foveate.cluster.schedule import read_schedule
    from foveate.scheduling import keep_schedule

    jobs = read_schedule(file)
    if job is not None and not (once and 1 <= job <= len(jobs)):
        raise FoveateError(f"--job goes with --once, and {file} has the jobs 1 to {len(jobs)}")
    if not once:
        keep_schedule(file)
    statuses = [_run_once(each, file) for each in ([jobs[job - 1]] if job else jobs)]
    return 1 if 1 in statuses else max(statuses)


def _run_once(job: "ScheduledJob", file: Path) -> int:
    """One job's trouble does not keep the next from running."""
    from foveate.scheduling import run_job

    try:
        run = run_job(job, file.absolute().parent)
        if not run.summary:
            raise FoveateError(run.error)
    except (FoveateError, OSError) as error:
        report_failures([str(error)])
        return 1
    status = _show(run.summary, job.out)
    return SCORE_FELL if report_failures(run.falls) else status
