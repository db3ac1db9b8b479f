"""A scheduler and workers started by hand, who may join them, and the dashboard's page."""

import os
import re
import shutil
import signal
import ssl
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest
from dask.utils import key_split
from distributed import Client, Security, get_task_stream
from playwright.sync_api import expect, sync_playwright

import foveate
from foveate.cluster.clients import joined
from foveate.cluster.keys import create_key, security_from
from tests.servers import free_ports, program
from tests.support import assert_slow_results, line_with, listeners, slow_sweep, start, wait_until


@contextmanager
def running(*line, **options):
    with start(*line, **options) as process:
        try:
            yield process
        finally:
            process.terminate()


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    key = tmp_path_factory.mktemp("keys") / "new" / "cluster.pem"
    with ExitStack() as stack:
        stack.enter_context(pytest.MonkeyPatch.context()).setenv("FOVEATE_KEY", str(key))
        scheduler = stack.enter_context(running("scheduler", "--port", 0, "--dashboard-port", 0))
        address, dashboard = line_with(scheduler, "Scheduler:"), line_with(scheduler, "Dashboard:")
        environment = os.environ | {"PAUSE": "0.05"}
        workers = stack.enter_context(running("worker", address, "--workers", 2, env=environment))
        line_with(workers, "2 workers joined")
        processes = [psutil.Process(each.pid) for each in (scheduler, workers)]
        yield SimpleNamespace(address=address, dashboard=dashboard, key=key, processes=processes)


def test_a_sweep_runs_on_it_under_its_operators_names(cluster, sample, command):
    with joined(cluster.address) as client, get_task_stream(client) as stream:
        assert command(*slow_sweep(sample), "--cluster", cluster.address)[0] == 0
    assert_slow_results(sample)
    assert {key_split(task["key"]) for task in stream.data} == {"slow"}
    assert {address.ip for address in listeners(*cluster.processes)} == {"127.0.0.1"}
    assert (cluster.key.stat().st_mode & 0o777, cluster.key.parent.stat().st_mode & 0o777) == (0o600, 0o700)


def assert_closed_to_strangers(address, key, folder):
    """No key, another key, and a client that trusts ours but presents its own."""
    create_key(other := folder / "other.pem")
    trusting = Security(tls_ca_file=str(key), tls_client_cert=str(other), tls_client_key=str(other))
    for place, security in (
        (address.replace("tls", "tcp"), Security()),
        (address, security_from(other)),
        (address, trusting),
    ):
        with pytest.raises((OSError, ssl.SSLError)):
            Client(place, security=security, timeout=1)


def test_a_client_without_the_key_is_turned_away(cluster, tmp_path):
    assert_closed_to_strangers(cluster.address, cluster.key, tmp_path)


def test_so_is_one_at_a_local_cluster(tmp_path):
    with foveate.connect("local", 1) as runner:
        key = Path(runner.client.security.tls_ca_file)
        assert key.parent.stat().st_mode & 0o077 == 0
        assert_closed_to_strangers(runner.client.scheduler.address, key, tmp_path)
    assert not key.exists()


def test_a_missing_or_exposed_key_is_named(cluster, sample, refused, monkeypatch):
    monkeypatch.setenv("FOVEATE_KEY", str(copy := sample.folder / "copy.pem"))
    assert "no cluster key" in refused("worker", cluster.address)
    shutil.copy(cluster.key, copy).chmod(0o644)
    assert "chmod 600" in refused(*slow_sweep(sample), "--cluster", cluster.address)


def test_a_worker_of_another_version_is_refused(cluster, tmp_path):
    package = shutil.copytree(Path(foveate.__file__).parent, tmp_path / "foveate")
    (package / "__init__.py").write_text(
        (package / "__init__.py").read_text().replace(foveate.__version__, "9.9")
    )
    with start("worker", cluster.address, cwd=tmp_path) as ours:
        assert "this machine has Foveate 9.9" in ours.communicate(timeout=60)[0]
    keys = [part for option in ("ca-file", "cert", "key") for part in (f"--tls-{option}", cluster.key)]
    line = sys.executable, "-m", "distributed.cli.dask_worker", cluster.address, "--no-nanny", *keys
    plain = subprocess.run(
        [*line, "--dashboard-address", "127.0.0.1:0"],
        cwd=tmp_path,
        capture_output=True,
        text=True,
        timeout=60,
    )
    assert "has Foveate 9.9" in plain.stderr
    with joined(cluster.address) as client:
        assert len(client.nthreads()) == 2


def test_the_dashboard_follows_a_sweep_live(cluster, sample):
    chromium = program("chromium")
    (sample.folder / "hold").touch()
    sweep = slow_sweep(sample)
    (sample.folder / "slow.py").write_text(
        (sample.folder / "slow.py").read_text().replace('"FAIL" in', '"PAUSE" in')
    )
    quiet = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
    with sync_playwright() as playwright, running(*sweep, "--cluster", cluster.address) as process:
        page = playwright.chromium.launch(executable_path=chromium, args=quiet).new_page()
        page.goto(cluster.dashboard.replace("foveate", "status"))
        page.get_by_role("link", name="Foveate").click()
        card = page.locator("article").first
        expect(card.locator(".state")).to_have_text("running", timeout=30_000)
        expect(card.locator(".done")).to_have_text(re.compile("[56] / 7"), timeout=30_000)
        expect(card.locator("h2")).to_contain_text("<i>Slow</i>")
        expect(card.locator(".failures")).to_have_text("2")
        expect(card).to_contain_text("item im1: slow: ValueError: <b>no</b>")
        expect(card.locator(".ranking td").first).to_have_text("slow_gain=2")
        expect(card.locator(".operators td").first).to_have_text("slow")
        expect(card.locator(".left")).to_have_text(re.compile(r"0:00:\d\d"))
        assert float(card.locator(".rate").inner_text()) > 0
        (sample.folder / "hold").unlink()
        expect(card.locator(".state")).to_have_text("finished", timeout=30_000)
        expect(card.locator(".done")).to_have_text("7 / 7")
        assert process.wait() == 3


def test_a_scheduler_that_dies_ends_the_sweep_plainly(sample, monkeypatch):
    monkeypatch.setenv("FOVEATE_KEY", str(sample.folder / "key.pem"))
    with running("scheduler", "--port", free_ports(1)[0], "--dashboard-port", 0) as scheduler:
        address = line_with(scheduler, "Scheduler:")
        with running(*slow_sweep(sample), "--cluster", address) as sweep:
            line_with(sweep, "Waiting for workers")
            scheduler.send_signal(signal.SIGKILL)
            text, _ = sweep.communicate(timeout=90)
    assert sweep.returncode == 1
    assert "scheduler went away" in text
    assert "Traceback" not in text
    assert wait_until(lambda: '"complete": false' in (sample.folder / "out/manifest.json").read_text())
