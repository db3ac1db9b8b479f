"""Commands that run sweeps."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from foveate import console
from foveate.cli.common import ClusterOption, Workers, print_table, report_failures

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
    from foveate.api import finish_sweep
    from foveate.cluster.folder import REPORT, SweepFolder
    from foveate.report.ranking import Ranking, column_means

    results = finish_sweep(file, out, store, cluster, workers, progress=True)
    ranked = Ranking.of(results)
    names = sorted(results.scores, key=lambda name: name != ranked.score)
    means = [column_means(ranked.values(name)) for name in names]
    places = range(min(_SHOWN, len(ranked.order)))
    print_table(
        ("configuration", *names), ((ranked.label(at), *(mean[at] for mean in means)) for at in places)
    )
    counts = f"{results.computed:,} results computed, {results.reused:,} reused"
    report = SweepFolder(out).location / REPORT
    console.out.print(f"{counts}, {len(results.scored.failures):,} failed. Report: {report}")
    return report_failures(
        list(dict.fromkeys(f"item {item.item}: {item.cause}" for item in results.failures))
    )


def demo(
    *, out: Path = Path("foveate-demo"), cluster: ClusterOption = "local", workers: Workers = None
) -> int:
    """Import, sweep and report with no download, on bundled photographs with simulated observers.

    Parameters
    ----------
    out
        The folder for the store, the sweep file and the results.
    """
    from foveate.demo import prepare

    return sweep(prepare(out), out=str(out), cluster=cluster, workers=workers)
