"""The Foveate page of Dask's dashboard. Drivers log their sweeps' state as events; the scheduler shows it."""

import time
from contextlib import suppress
from typing import Any

from distributed import Scheduler, SchedulerPlugin
from distributed.http.utils import RequestHandler
from jinja2 import Environment, PackageLoader

TOPIC = "foveate"

_MOST_SWEEPS = 20
_templates = Environment(loader=PackageLoader("foveate.cluster"), autoescape=True)


def clock(seconds: float) -> str:
    """A duration to the second.

    >>> clock(3725.2)
    '1:02:05'
    """
    minutes, seconds = divmod(round(seconds), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{seconds:02}"


class _Page(RequestHandler):
    def get(self) -> None:
        scheduler: Scheduler = self.server
        latest: dict[str, dict[str, Any]] = {}
        for logged, state in scheduler.get_events(TOPIC):
            if isinstance(state, dict) and "sweep" in state:
                gone = state["state"] == "running" and state["driver"] not in scheduler.clients
                latest[state["sweep"]] = (
                    state | {"age": time.time() - logged} | ({"state": "stopped"} if gone else {})
                )
        sweeps = list(latest.values())[::-1][:_MOST_SWEEPS]
        self.write(
            _templates.get_template("dashboard.html").render(
                sweeps=sweeps, workers=len(scheduler.workers), clock=clock
            )
        )


class DashboardPage(SchedulerPlugin):
    """Adds the page to any scheduler, one that Foveate did not start too."""

    name = "foveate-dashboard"
    idempotent = True

    async def start(self, scheduler: Scheduler) -> None:
        scheduler.http_application.add_handlers(".*", [("/foveate", _Page, {"dask_server": scheduler})])
        # Dask has no public way to add a tab. If this one stops working, the page still has its address.
        with suppress(AttributeError, IndexError, KeyError):
            status = scheduler.http_application.applications[0].applications["/status"]
            status.application.handlers[0]._func.args[1]["pages"].insert(1, "foveate")
