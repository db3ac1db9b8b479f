"""Batch systems: a real one-node SLURM, and the job scripts of the others."""

import os
import signal

import dask_jobqueue
import psutil
import pytest

from foveate.cluster import BATCH_SYSTEMS, batch, fleet
from tests.servers import slurm_says
from tests.support import assert_slow_results, listeners, slow_sweep, start, wait_until


def described(sample, text=""):
    settings = f'system = "slurm"\nshared_temp_directory = "{sample.folder}/jobs"\n{text}\n'
    (sample.folder / "hpc.toml").write_text(settings + '[scheduler_options]\nhost = "127.0.0.1"')
    return "--cluster", sample.folder / "hpc.toml"


def queue_empties():
    return wait_until(lambda: not slurm_says("squeue", "-h"))


def test_jobs_scale_with_the_work_and_are_gone_afterwards(slurm, sample, command, monkeypatch):
    monkeypatch.setenv("PAUSE", "1")
    monkeypatch.setattr(fleet, "SECONDS_OF_WORK_A_WORKER", 1)
    status, _, messages = command(*slow_sweep(sample), *described(sample, "workers = 3"))
    assert status == 0, messages
    assert 2 <= assert_slow_results(sample)["job"].nunique() <= 3
    assert queue_empties()
    assert not list((sample.folder / "jobs").iterdir())


def test_workers_retire_before_the_wall_time_and_are_replaced(slurm, sample, command, monkeypatch):
    monkeypatch.setenv("PAUSE", "0.7")
    status, _, messages = command(
        *slow_sweep(sample), *described(sample, 'walltime = "0:12"'), "--workers", 1
    )
    assert status == 0, messages
    jobs = assert_slow_results(sample)["job"].astype(int).unique()
    assert len(jobs) >= 2
    assert "TIMEOUT" not in slurm_says("scontrol", "show", "job", str(jobs.min()))


def test_keys_are_private_ports_are_closed_and_stopping_cancels_the_jobs(slurm, sample):
    (sample.folder / "hold").touch()
    with start(*slow_sweep(sample), *described(sample, "cores = 2")) as process:
        try:
            wait_until(lambda: list(sample.folder.glob("out/ledger/*.npz")))
            (key,) = sample.folder.glob("jobs/*/cluster.pem")
            assert (key.stat().st_mode & 0o777, key.parent.stat().st_mode & 0o777) == (0o600, 0o700)
            workers = [each for each in psutil.process_iter(["cmdline"]) if str(key) in each.info["cmdline"]]
            assert workers
            assert {address.ip for address in listeners(psutil.Process(process.pid), *workers)} == {
                "127.0.0.1"
            }
        finally:
            process.send_signal(signal.SIGTERM)
        assert "Traceback" not in process.communicate()[0]
    assert queue_empties()
    assert not key.exists()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('python = "/bin/false"', "jobs end before their workers join"),
        ('queue = "absent"', "nvalid partition"),
        ('waltime = "1:00"', "did you mean 'walltime'"),
        ('walltime = "an hour"', "HH:MM:SS"),
        ('memory = "lots"', "do not start a cluster"),
    ],
)
def test_bad_settings_are_named(slurm, sample, refused, text, cause):
    assert cause in refused(*slow_sweep(sample), *described(sample, text))
    assert queue_empties()


@pytest.mark.parametrize(
    ("system", "walltime"), [("pbs", "01:00:00"), ("sge", "3600"), ("lsf", "1:00"), ("slurm", "60")]
)
def test_other_systems_get_the_same_retirement(system, walltime, tmp_path):
    settings = batch.job_settings({"walltime": walltime, "cores": 4}, system, tmp_path)
    del settings["scheduler_options"]
    extra = {"use_stdin": True, "lsf_units": "mb"} if system == "lsf" else {}
    job = getattr(dask_jobqueue, BATCH_SYSTEMS[system]).job_cls(
        "tls://127.0.0.1:1", name="j", **settings, **extra
    )
    assert "--lifetime 3240s --lifetime-stagger 90s" in job._command_template
    assert "--nthreads 1" in job._command_template


def test_a_missing_batch_system_is_named(sample, refused, monkeypatch):
    monkeypatch.setenv("PATH", os.devnull)
    assert "qsub is not on this machine" in refused(*slow_sweep(sample), "--cluster", "pbs")
