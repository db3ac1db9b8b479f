"""The manual's examples, run as a reader would."""

import re
import runpy
import shlex
import shutil
import tomllib
from importlib.util import find_spec
from pathlib import Path

import pandas as pd
import pytest

import foveate
from tools.write_manual import reference

ROOT = Path(__file__).parents[1]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


def commands(page):
    lines = (line for block in blocks(page, "sh") for line in block.splitlines())
    return [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("foveate ")]


def test_the_manual_from_import_to_sweep(sample, command, monkeypatch, capsys):
    monkeypatch.chdir(sample.folder)
    for ours, theirs in (("images", "photos"), ("maps", "their-maps"), ("fixations.csv", "gaze.csv")):
        Path(ours).rename(theirs)
    Path("sweep.toml").write_text(blocks("docs/sweeps.md", "toml")[0])
    Path("mine.py").write_text(blocks("docs/operators.md", "python")[0])
    Path("schedule.toml").write_text(blocks("docs/schedules.md", "toml")[0])
    own = re.search(r"`foveate (run mine.*?)`", (ROOT / "docs/operators.md").read_text())[1].split()
    for line in [
        *commands("docs/store.md"),
        *commands("docs/fixations.md"),
        *commands("docs/gaze.md"),
        *commands("docs/saliency.md"),
        *commands("docs/sweeps.md"),
        own,
        *commands("docs/schedules.md"),
    ]:
        status, _, messages = command(*line)
        assert status == 0, messages
    assert len(pd.read_csv("results/results.csv")) == 7 * 9
    for page in ("README.md", "docs/store.md", "docs/gaze.md"):
        Path("snippet.py").write_text(blocks(page, "python")[0])
        runpy.run_path("snippet.py")
        assert abs(float(capsys.readouterr().out)) < 10


def test_the_readme_on_osie(real_data, tmp_path, command, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(ROOT / "examples", "examples")
    Path("path/to").mkdir(parents=True)
    Path("path/to/osie").symlink_to(real_data / "data/osie")
    Path("path/to/your-maps").symlink_to(real_data / "reference/saliency/maps")
    for line in (line for line in commands("README.md") if line != ["demo"]):  # it has its own test
        status, _, messages = command(*line)
        assert status == 0, messages
    means = (
        pd.read_csv("osie-results/results.csv").groupby(["model", "blur_sigma"])["auc"].agg(["mean", "count"])
    )
    if find_spec("timm"):
        scored = command(*commands("docs/networks.md")[0])[1]
        assert float(re.search(r"\nnss +(\S+)", scored)[1]) > 3
    Path("osie-results").rename("nightly")
    assert "7,000 reused" in command("schedule", "examples/nightly.toml", "--once")[1]
    assert means["count"].tolist() == [700] * 10
    assert means["mean"].idxmax()[0] == "itti"


def test_the_views_page_on_middlebury(real_data, tmp_path, command, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("path/to").mkdir(parents=True)
    Path("path/to/middlebury").symlink_to(real_data / "data/middlebury-multiview")
    for line in commands("docs/views.md"):
        status, _, messages = command(*line)
        assert status == 0, messages
    Path("depth.png").symlink_to(real_data / "data/middlebury-multiview/Art/disp1.png")
    for line in commands("docs/codecs.md"):
        assert command(*line)[0] == 0
    example = tomllib.loads((ROOT / "examples/inpainting.toml").read_text())
    results = foveate.sweep(example | {"items": "Baby1"}, "out", store="views.zarr", cluster="threads")
    assert (
        results["hole_psnr"].mean(["inpaint_patch", "inpaint_window"]).idxmax("inpaint_method") == "gautier"
    )


@pytest.mark.parametrize(
    ("page", "data", "example", "items"),
    [
        ("defocus", {"rgbd-pairs": "nyuv2-16bit"}, None, None),
        ("omni", {"catadioptric": "catadioptric"}, None, None),
        ("sphere", {"salient360": "salient360"}, "panoramas", "1"),
        ("segmentation", {"bsds500": "bsds500"}, "segmentation", "3096"),
        ("motion", {"davis": "davis", "middlebury-flow": "middlebury-flow"}, "motion", "camel/00000"),
    ],
)
def test_a_subjects_page_and_its_sweep(
    page, data, example, items, real_data, tmp_path, command, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    Path("path/to").mkdir(parents=True)
    for written, folder in data.items():
        Path("path/to", written).symlink_to(real_data / "data" / folder)
    for line in commands(f"docs/{page}.md"):
        status, _, messages = command(*line)
        assert status == 0, messages
    for snippet in blocks(f"docs/{page}.md", "python"):
        Path("snippet.py").write_text(snippet)
        runpy.run_path("snippet.py")
        assert capsys.readouterr().out
    if not example:
        return
    sweep = tomllib.loads((ROOT / f"examples/{example}.toml").read_text())
    results = foveate.sweep(
        sweep | {"items": items}, "out", store=Path(sweep["store"]).name, cluster="threads"
    )
    assert results[results.attrs["rank_by"]].notnull().all()


@pytest.mark.parametrize(
    "page", [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))], ids=lambda page: page.name
)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).replace(" ", "-") for heading in headings]


def test_the_reference_is_current():
    assert (ROOT / "docs/reference.md").read_text() == reference(), "run `make manual`"


def test_every_command_that_is_shown_has_its_options(command):
    """This covers those that need a cluster or hours of training, too."""
    pages = [ROOT / "README.md", *ROOT.glob("docs/*.md"), *ROOT.glob("examples/*.toml")]
    lines = {
        line
        for page in pages
        for line in re.findall(r"(?m)^(?:# +)?foveate ([a-z][^#\n]*)", page.read_text())
    }
    assert len(lines) > 50
    for words in map(shlex.split, lines):
        named = words[: 2 if words[0] in ("run", "score", "train", "study", "video") else 1]
        status, text, _ = command(*named, "--help")
        assert status == 0, words
        assert [word for word in words if word.startswith("--") and word not in text] == []
