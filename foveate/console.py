"""What the user sees while work runs. Users' text is never read as markup."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from time import monotonic

from rich import progress
from rich.console import Console

out = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
err = Console(markup=False, highlight=False, emoji=False, soft_wrap=True, stderr=True)

_SECONDS_BETWEEN_LOG_LINES = 10


@contextmanager
def progress_bar(label: str, total: int) -> Iterator[Callable[[int], None]]:
    """Yield a function that counts finished items: a live bar on a terminal, plain lines in a log."""
    bar = progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeRemainingColumn(elapsed_when_finished=True),
        console=err,
    )
    task = bar.add_task(label, total=total)
    logged = monotonic()

    def advance(count: int) -> None:
        nonlocal logged
        bar.advance(task, count)
        if not err.is_terminal and monotonic() - logged > _SECONDS_BETWEEN_LOG_LINES:
            logged = monotonic()
            err.print(bar.get_renderable())

    with bar:
        yield advance


def counting(label: str, total: int, shown: bool) -> AbstractContextManager[Callable[[int], None]]:
    return progress_bar(label, total) if shown else nullcontext(lambda count: None)
