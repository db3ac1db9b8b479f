"""The `foveate` command. Heavy libraries load inside the commands, so that help answers at once."""

import gc
import os
import signal
import sys
from collections.abc import Sequence

from cyclopts import App, CycloptsError, Parameter

from foveate import __version__
from foveate.cli import clusters, operators, stores, streams, studies, sweeps
from foveate.console import err
from foveate.errors import FoveateError

app = App(
    name="foveate",
    help="Vision experiments over whole data sets: import, run, score, sweep, report.",
    version=__version__,
    default_parameter=Parameter(negative=()),
    help_format="plaintext",
)
app.command(sweeps.demo, sort_key=0)
app.command(stores.import_, name="import", sort_key=1)
app.command(stores.add, sort_key=2)
app.command(stores.info, sort_key=3)
app.command(operators.ops, sort_key=4)
# Some take their options from an operator or a study, so they parse the help flag themselves.
app.command(operators.run, sort_key=5, help_flags=[], version_flags=[])
app.command(operators.score, sort_key=6, help_flags=[], version_flags=[])
app.command(studies.track, sort_key=6)
app.command(stores.export, sort_key=7)
app.command(sweeps.sweep, sort_key=8)
app.command(studies.train, sort_key=9, help_flags=[], version_flags=[])
app.command(studies.study, sort_key=10, help_flags=[], version_flags=[])
app.command(studies.video, sort_key=10, help_flags=[], version_flags=[])
app.command(studies.calibrate, sort_key=10)
app.command(streams.encode, sort_key=11)
app.command(streams.decode, sort_key=11)
app.command(sweeps.schedule, sort_key=11)
app.command(clusters.scheduler, sort_key=12)
app.command(clusters.worker, sort_key=13)


def execute(arguments: Sequence[str]) -> int:
    """Run a command line and return its exit status."""
    try:
        return app(arguments, exit_on_error=False, print_error=False, result_action="return_value") or 0
    except (FoveateError, CycloptsError) as error:
        cause = str(error)
    except OSError as error:
        cause = f"{error.filename}: {error.strerror}" if error.filename else str(error)
    except MemoryError as error:
        cause = f"out of memory; try fewer --workers ({error})"
    err.print(f"foveate: {' '.join(cause.splitlines())}")
    return 1


def main() -> None:
    # Foveate runs one task a core, so no library may start threads of its own.
    for library in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "OPENCV_FOR_THREADS_NUM"):
        os.environ.setdefault(library, "1")
    # The libraries' objects never become garbage, and tracing them is a fifth of a short run.
    gc.set_threshold(100_000)
    # Told to stop, we tidy up as for Ctrl-C: batch jobs are cancelled and finished results are kept.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    status = execute(sys.argv[1:])
    gc.freeze()
    sys.exit(status)
