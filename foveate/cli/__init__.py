"""The `foveate` command. Heavy libraries load inside the commands, so that help answers at once."""

import gc
import os
import signal
import sys
from collections.abc import Callable, Sequence
from typing import Any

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
_COMMANDS: Sequence[Callable[..., Any]] = (
    *(
        sweeps.demo,
        stores.import_,
        stores.add,
        stores.info,
        operators.ops,
        operators.run,
        operators.score,
    ),
    *(studies.track, stores.export, sweeps.sweep, studies.train, studies.study, studies.video),
    *(
        studies.calibrate,
        streams.encode,
        streams.decode,
        sweeps.schedule,
        clusters.scheduler,
        clusters.worker,
    ),
)
for place, command in enumerate(_COMMANDS):
    # Those that take their options from an operator, a format or a study parse the help flag themselves.
    flags: dict[str, Any] = (
        {"help_flags": [], "version_flags": []} if "tokens" in command.__annotations__ else {}
    )
    app.command(command, name=command.__name__.rstrip("_"), sort_key=place, **flags)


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
