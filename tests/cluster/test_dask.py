"""Real clusters on this machine."""

import os
import signal
import subprocess
import sys

import numpy as np
import pandas as pd
import psutil
import pytest
import xarray as xr
from distributed import LocalCluster

import foveate
from foveate import ops
from tests.support import start, unpadded, wait_until

OPERATOR = """
import os, time
import foveate

@foveate.operator(output="pid")
def process(shape) -> float:
    if shape == (21, 64):
        {}
    time.sleep(0.2)
    return os.getpid()
"""


def sweep_file(sample, on_one_item="pass"):
    (sample.folder / "mine.py").write_text(OPERATOR.format(on_one_item))
    (sample.folder / "sweep.toml").write_text(
        'store = "store.zarr"\noperators = "mine.py"\nsteps = [{op = "process"}]'
    )
    return "sweep", sample.folder / "sweep.toml", "--out", sample.folder / "out"


def test_the_default_cluster_listens_on_loopback_only_and_a_killed_sweep_resumes(sample, command):
    line = sweep_file(sample, "time.sleep(90 * ('HANG' in os.environ))")
    with start(*line, "--workers", 2, env=os.environ | {"HANG": "1"}, start_new_session=True) as process:
        wait_until(lambda: list((sample.folder / "out").glob("ledger/*.npz")))
        family = [driver := psutil.Process(process.pid), *driver.children(recursive=True)]
        listening = [
            c.laddr.ip for member in family for c in member.net_connections() if c.status == "LISTEN"
        ]
        os.killpg(process.pid, signal.SIGKILL)
        assert "Dashboard: http://127.0.0.1:" in process.stdout.read()
    assert len(listening) >= 6  # the scheduler and two workers, each with its HTTP server
    assert set(listening) == {"127.0.0.1"}
    assert not (sample.folder / "out/results.csv").exists()
    assert command(*line, "--cluster", "threads")[0] == 0
    assert set(pd.read_csv(sample.folder / "out/results.csv")["pid"]) & {member.pid for member in family[1:]}


def test_an_item_that_kills_its_worker_fails_alone(sample):
    with start(*sweep_file(sample, "os._exit(1)"), "--workers", 2) as process:
        text, _ = process.communicate()
    assert process.returncode == 3, text
    assert "item im5: its worker died" in text
    assert "Traceback" not in text
    assert pd.read_csv(sample.folder / "out/results.csv")["pid"].isna().tolist() == [False] * 5 + [
        True,
        False,
    ]


def test_a_script_needs_no_main_guard_and_may_declare_operators(sample):
    (sample.folder / "script.py").write_text(
        OPERATOR.format("pass")
        + "found = foveate.sweep({'store': 'store.zarr', 'steps': [{'op': process}]}, 'out', workers=1)\n"
        + "print('elsewhere', (found['pid'] != os.getpid()).sum().item())"
    )
    done = subprocess.run([sys.executable, "script.py"], cwd=sample.folder, capture_output=True, text=True)
    assert done.stdout == "elsewhere 7\n", done.stderr


@pytest.fixture(scope="module")
def cluster():
    with LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
    ) as local:
        yield local


def test_every_command_runs_on_an_existing_scheduler(sample, cluster, command, refused):
    on_it, store = ("--cluster", cluster.scheduler_address), sample.folder / "second.zarr"
    assert command("import", sample.folder / "images", store, *on_it)[0] == 0
    assert command("add", store, "theirs", sample.folder / "maps", *on_it)[0] == 0
    assert command("run", "itti", store, *on_it)[0] == 0
    assert command("export", store, "saliency", sample.folder / "exported", *on_it)[0] == 0
    np.testing.assert_array_equal(np.load(sample.folder / "exported/im3.npy"), ops.itti(sample.images["im3"]))
    assert command(*sweep_file(sample), *on_it)[0] == 0
    assert set(xr.open_zarr(sample.folder / "out/results.zarr")["pid"].values) == {
        w.pid for w in cluster.workers.values()
    }
    np.save(sample.folder / "maps/im3.npy", sample.maps["im3"] * np.nan)
    assert "im3.npy" in refused("add", store, "broken", sample.folder / "maps", *on_it)
    assert not [name for name in cluster.scheduler.worker_plugins if name.startswith("foveate")]


def test_lazy_results_compute_on_a_cluster(sample, cluster):
    with cluster.get_client():
        dataset = foveate.apply(foveate.apply(foveate.open(sample.store), ops.itti), ops.sauc).compute()
    np.testing.assert_array_equal(unpadded(dataset, "saliency", "im3"), ops.itti(sample.images["im3"]))
    assert (
        dataset["sauc"].values.tolist()
        == foveate.score("sauc", sample.store, saliency="itti")["sauc"].tolist()
    )


def test_a_killed_driver_leaves_nothing_on_a_shared_scheduler(sample, cluster):
    with start(*sweep_file(sample, "time.sleep(3)"), "--cluster", cluster.scheduler_address) as process:
        wait_until(
            lambda: [name for name in list(cluster.scheduler.worker_plugins) if name.startswith("foveate")]
        )
        process.kill()
    assert wait_until(
        lambda: not [name for name in list(cluster.scheduler.worker_plugins) if name.startswith("foveate")]
    )
