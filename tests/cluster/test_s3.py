"""Stores and results on a real S3 server."""

import os

import numpy as np
import pytest
import xarray as xr

import foveate
from foveate import FoveateError, ops
from foveate.chunks import lease
from foveate.chunks.location import Location
from tests.support import (
    assert_slow_results,
    make_store,
    save_images,
    slow_sweep,
    start,
    unpadded,
    wait_until,
)


@pytest.fixture
def remote(s3, tmp_path):
    return f"s3://bucket/{tmp_path.name}"


def test_a_store_and_its_sweep_live_on_s3(remote, tmp_path, command):
    sample = make_store(tmp_path, store=f"{remote}/store.zarr")
    assert command(*slow_sweep(sample, f"{remote}/out"), "--workers", 2)[0] == 0
    assert_slow_results(sample, f"{remote}/out")
    assert "0 results computed, 14 reused" in command(*slow_sweep(sample, f"{remote}/out"))[1]
    assert xr.open_zarr(f"{remote}/out/results.zarr")["level"].shape == (7, 2)

    new = {"new": sample.images["im0"][:9]}
    foveate.import_dataset(save_images(tmp_path / "new", new), sample.store, append=True)
    foveate.run("itti", sample.store, overwrite=True)
    for name, image in (sample.images | new).items():
        np.testing.assert_array_equal(unpadded(xr.open_zarr(sample.store), "saliency", name), ops.itti(image))
    assert len((Location.of(sample.store) / "saliency").files()) == 3  # the old shards are gone


def test_one_holder_at_a_time_and_a_dead_one_is_replaced(remote, monkeypatch):
    monkeypatch.setattr(lease, "RENEW_SECONDS", 0.2)
    lock = Location.of(remote) / "lock"
    with lock.locked("busy"), pytest.raises(FoveateError, match="busy"), lock.locked("busy"):
        pass
    assert (lock / "2").create(b"its holder was killed")
    assert not (lock / "2").create(b"a rival")
    with lock.locked("taken over") as check:
        check()
        (lock / "4").write(b"we were suspended, and another took over")
        with pytest.raises(FoveateError, match="taken over"):
            check()


def test_a_missing_bucket_and_a_wrong_key_are_named(remote, sample, refused):
    assert "no Foveate store" in refused("info", "s3://absent/store.zarr")
    with start("info", f"{remote}/s", env=os.environ | {"AWS_SECRET_ACCESS_KEY": "wrong"}) as process:
        text, _ = process.communicate()
    assert (process.returncode, text.count("\n")) == (1, 1)
    assert "the storage failed" in text


def test_a_server_that_goes_away_mid_run(s3, remote, tmp_path, command, monkeypatch):
    sample = make_store(tmp_path, store=f"{remote}/store.zarr")
    line = *slow_sweep(sample, f"{remote}/out"), "--cluster", "threads", "--workers", 1
    (tmp_path / "hold").touch()
    with start(*line, env=os.environ | {"AWS_MAX_ATTEMPTS": "1"}) as process:
        try:
            wait_until((Location.of(remote) / "out/ledger").names)
            s3.kill()
        finally:
            (tmp_path / "hold").unlink()
        text, _ = process.communicate(timeout=120)
    s3.start()
    assert process.returncode == 1
    assert "the storage failed" in text
    assert "Traceback" not in text
    monkeypatch.setattr(lease, "RENEW_SECONDS", 0.2)
    status, text, _ = command(*line)
    assert status == 0
    assert " 0 reused" not in text
    assert_slow_results(sample, f"{remote}/out")
