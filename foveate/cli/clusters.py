"""Commands that start a cluster by hand."""

from foveate.cli.common import Workers


def scheduler(*, host: str = "127.0.0.1", port: int = 8786, dashboard_port: int = 8787) -> None:
    """Start a Dask scheduler that only holders of your key can join.

    Parameters
    ----------
    host
        The address to listen on. Give this machine's own for workers elsewhere.
    port
        The port to listen on.
    dashboard_port
        The dashboard's port, which is always on loopback.
    """
    from foveate.cluster.services import serve_scheduler

    serve_scheduler(host, port, dashboard_port)


def worker(address: str, /, *, workers: Workers = None, memory: str | None = None) -> None:
    """Start workers on this machine, for a scheduler.

    Parameters
    ----------
    address
        The scheduler's, such as tls://HOST:8786.
    memory
        Restart a worker that takes more than this, such as 2GB.
    """
    from foveate.cluster.services import serve_workers

    serve_workers(address, workers, memory)
