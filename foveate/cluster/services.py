"""A scheduler and workers started by hand, for machines without a batch system."""

import asyncio
import logging
import signal
from collections.abc import Sequence
from contextlib import AsyncExitStack, suppress
from typing import Any

from dask.utils import parse_bytes
from distributed import Client, Nanny, Scheduler
from distributed.comm import get_address_host_port
from distributed.utils import get_ip

from foveate.chunks.runner import worker_count
from foveate.cluster.clients import IGNORE_CTRL_C, LOOPBACK, joined, our_scheduler
from foveate.cluster.dashboard import DashboardPage
from foveate.cluster.keys import create_key, security_for, security_from, users_key
from foveate.cluster.versions import SameVersion, build
from foveate.console import out
from foveate.errors import FoveateError, reason


def serve_scheduler(host: str, port: int, dashboard_port: int) -> None:
    """Run until interrupted. The user's key is made on first use."""
    if not (key := users_key()).exists():
        create_key(key)
    security = security_from(key)

    async def serve() -> None:
        with our_scheduler():
            address = f"{LOOPBACK}:{dashboard_port}"
            scheduler = Scheduler(
                host=host, port=port, protocol="tls", security=security, dashboard_address=address
            )
        async with await _started(scheduler, f"{host}:{port}"):
            async with Client(scheduler.address, security=security, asynchronous=True) as client:
                await client.register_plugin(SameVersion())
                await client.register_plugin(DashboardPage())
                await client.set_metadata("foveate", build())
            dashboard = f"http://{LOOPBACK}:{scheduler.service_ports['dashboard']}/foveate"
            out.print(f"Scheduler: {scheduler.address}\nDashboard: {dashboard}")
            out.print(f"Workers and clients need the key in {key}")
            await _until_stopped([scheduler])

    logging.getLogger("distributed").setLevel(logging.WARNING)
    asyncio.run(serve())


def serve_workers(address: str, workers: int | None, memory: str | None) -> None:
    """Run until interrupted, or until the scheduler closes. A worker that dies is restarted."""
    count = worker_count(workers)
    with joined(address) as client:
        # The scheduler would refuse it too, but with a traceback from each process.
        if (theirs := client.get_metadata("foveate", build())) != build():
            raise FoveateError(f"this machine has Foveate {build()}, and the scheduler {theirs}")

    async def serve() -> None:
        options: dict[str, Any] = {
            "host": host,
            "nthreads": 1,
            "preload": [IGNORE_CTRL_C],
            "memory_limit": limit,
            "dashboard_address": f"{LOOPBACK}:0",
        }
        nannies = [
            Nanny(address, security=security_for(address), silence_logs=logging.WARNING, **options)
            for _ in range(count)
        ]
        async with AsyncExitStack() as stack:
            for nanny in await asyncio.gather(*(_started(nanny, address) for nanny in nannies)):
                await stack.enter_async_context(nanny)
            out.print(f"{count} workers joined {address}")
            await _until_stopped(nannies)

    host = get_ip(*get_address_host_port(address))  # listen only where the scheduler is reached
    try:
        limit = parse_bytes(memory) if memory else 0
    except ValueError:
        raise FoveateError(f"--memory {memory}: write a size such as 2GB") from None
    logging.getLogger("distributed").setLevel(logging.WARNING)
    asyncio.run(serve())


async def _started(server: Any, place: str) -> Any:
    try:
        return await server
    except RuntimeError as error:
        raise FoveateError(f"{place}: {reason(error.__cause__ or error)}") from None


async def _until_stopped(servers: Sequence[Any]) -> None:
    finished = asyncio.gather(*(server.finished() for server in servers))
    with suppress(NotImplementedError):  # Windows has only Ctrl-C
        asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, finished.cancel)
    with suppress(asyncio.CancelledError):
        await finished
