import os
import re
import subprocess
import sys

import pandas as pd
import pytest

import foveate
from foveate import ops
from tests.support import contents, start, unpadded


def python(code, **options):
    return subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True, **options
    ).stdout


def test_help_imports_none_of_the_heavy_stack():
    heavy = {"numpy", "numba", "dask", "xarray", "zarr", "pandas", "cv2", "pydantic"}
    code = "import sys; from foveate.cli import execute; execute(['--help']); execute(['add', '-h']);"
    code += f"print({heavy} & set(sys.modules))"
    assert python(code).endswith("set()\n")


def test_kernels_compile_once_and_outside_the_package(tmp_path):
    code = (
        "from foveate import ops; from foveate.ops.filters.gaussian import _filter_down as k;"
        "ops.blur([[1.0]]); print(len(k.stats.cache_misses), k.stats.cache_path)"
    )
    runs = [python(code, env=os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}).split() for _ in range(2)]
    assert [misses for misses, _ in runs] == ["1", "0"]
    assert runs[0][1].startswith(str(tmp_path / "kernels"))


def test_the_demo_goes_from_nothing_to_a_report_on_each_subject(tmp_path, refused):
    with start("demo", cwd=tmp_path) as process:
        text, _ = process.communicate()
    assert process.returncode == 0, text
    folder = tmp_path / "foveate-demo"
    links = re.findall(r'href="(\w+)/report.html"', page := (folder / "report.html").read_text())
    assert "observers are simulated" in page
    results = {name: pd.read_csv(folder / name / "results.csv") for name in links}
    assert len(results) == 8
    sauc = results["saliency"].groupby("model")["sauc"].mean()
    assert sauc["center_bias"] == pytest.approx(0.5, abs=0.03)
    assert sauc["itti"] > 0.56
    assert results["motion"]["epe"].max() < 0.3
    assert results["defocus"].groupby("model")["rel"].mean().max() < 0.25
    assert results["omni"]["tpr"].mean() > 0.8
    assert "no demo wrote it" in refused("demo", "--out", folder / "motion", "--cluster", "threads")


def test_options_reach_the_operator(sample, command):
    assert (
        command("run", "itti", sample.store, "--no-color", "--border", 0, "--overwrite", "--items", "im1")[0]
        == 0
    )
    assert command("run", "blur", sample.store, "--sigma=2", "--input", "image")[0] == 0
    dataset, image = foveate.open(sample.store), sample.images["im1"]
    assert (unpadded(dataset, "saliency", "im1") == ops.itti(image, color=False, border=0)).all()
    assert (unpadded(dataset, "image_blur", "im1") == ops.blur(image, sigma=2)).all()
    assert "blur(sigma=2.0)" in command("info", sample.store)[1]


def test_the_baseline_is_named(sample, command):
    _, text, _ = command(
        "score", "saliency", sample.store, "--baseline", "center_bias", "--csv", sample.folder / "s.csv"
    )
    assert "baseline=center_bias" in text
    expected = ops.ig(sample.maps["im0"], *sample.points("im0"), ops.center_bias((40, 60)))
    assert pd.read_csv(sample.folder / "s.csv")["ig"][0] == pytest.approx(expected)


def test_csv_replaces_only_its_own_kind_of_table(sample, command, refused):
    for _ in range(2):
        assert command("score", "nss", sample.store, "--csv", sample.folder / "s.csv")[0] == 0
    assert "--overwrite" in refused("score", "nss", sample.store, "--csv", sample.folder / "fixations.csv")


def test_operators_are_listed_and_described(sample, command):
    assert set(ops.registry()) < {line.split()[0] for line in command("ops")[1].splitlines()}
    assert "sigma=8 " in command("ops", "blur")[1]
    (sample.folder / "mine.py").write_text(
        "import foveate\n@foveate.operator(output='n')\ndef n(x) -> float:\n '[b]Count'\n return len(x)"
    )
    assert "[b]Count" in command("ops", sample.folder / "mine.py")[1]
    assert "6.0000" in command("score", f"{sample.folder}/mine.py:n", sample.store)[1]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("run iti STORE", "did you mean 'itti'"),
        ("score salency STORE", "did you mean 'saliency'"),
        ("run blur STORE --sigam 3", "--sigma"),
        ("run blur STORE --sigma wide", "wide"),
        ("run blur STORE --sigma -3", "greater than or equal to 0"),
        ("run blur STORE --input imgae", "did you mean 'image'"),
        ("run blur STORE --workers 0", "at least one"),
        ("run blur STORE --cluster locl", "did you mean 'local'"),
        ("score itti STORE", "gives no scores"),
        ("score saliency STORE --split test", "has no splits"),
        ("export STORE salience out", "did you mean 'saliency'"),
        ("import images new --format osei", "did you mean 'osie'"),
        ("import absent new", "absent: no such folder"),
        ("import images fixations.csv", "fixations.csv"),
        ("info absent", "no Foveate store"),
        ("info nowhere://x", "nowhere"),
        ("run broken.py:f STORE", "broken.py, line 2: NameError"),
        ("swep", "sweep"),
    ],
)
def test_mistakes_get_one_line_and_change_nothing(sample, refused, monkeypatch, line, cause):
    monkeypatch.chdir(sample.folder)
    (sample.folder / "broken.py").write_text("\nundefined")
    before = contents(sample.folder)
    assert cause in refused(*line.replace("STORE", "store.zarr").split())
    assert contents(sample.folder) == before


def test_csv_may_be_a_pipe(sample, command):
    os.mkfifo(pipe := sample.folder / "pipe")
    reader = os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)
    assert command("score", "nss", sample.store, "--csv", pipe)[0] == 0
    assert os.read(reader, 13) == b"item,nss\nim0,"
    os.close(reader)
    assert pipe.is_fifo()


def test_without_the_nets_extra_commands_say_how_to_install_it(sample, refused, monkeypatch, tmp_path):
    monkeypatch.setattr("foveate.errors.find_spec", lambda name: None)
    for line in (
        ("run", "deep_saliency", sample.store),
        ("train", "saliency", sample.store, "--out", tmp_path / "o"),
    ):
        assert "pip install 'foveate[nets]'" in refused(*line)
