"""`foveate demo`: a store, a sweep and a report for each subject, and a page that leads to them all."""

from collections.abc import Sequence
from pathlib import Path

from foveate.chunks.group import Group
from foveate.chunks.location import Location
from foveate.chunks.runner import Runner
from foveate.chunks.writing import creating
from foveate.cluster.summary import Summary
from foveate.cluster.sweep import Sweep
from foveate.datasets.importing import write_listing
from foveate.demo.scenes import MIRROR
from foveate.demo.subjects import SUBJECTS
from foveate.errors import FoveateError, unknown
from foveate.ops.omni.files import camera_json
from foveate.report.drawing import photo_uri
from foveate.report.findings import REPORT, Findings, Part
from foveate.sweeping import finish_sweep

_TITLE = "Foveate's demo"
_LEAD = "Each subject's folder holds a store, a sweep.toml to edit and run again, and its results."


def run_demo(folder: Path, names: Sequence[str], runner: Runner) -> dict[str, Summary]:
    """A subject is one task, so that no two workers compile the same kernels."""
    for name in set(names) - SUBJECTS.keys():
        raise unknown("subject", name, SUBJECTS)
    if (page := folder / REPORT).exists() and _LEAD.encode() not in page.read_bytes():
        raise FoveateError(f"{page}: exists, and no demo wrote it; choose another --out")
    names, done = list(dict.fromkeys(names or SUBJECTS)), dict[str, tuple[Summary, Part]]()
    tasks = ([name] for name in names)
    runner.map(
        _show, folder.absolute(), tasks, lambda _, own: done.update(own), label="demo", total=len(names)
    )
    Findings(_TITLE, _LEAD, "", {}, parts=[done[name][1] for name in names]).write(folder)
    return {name: done[name][0] for name in names}


def demo_store(folder: Path, subject: str = "saliency") -> Path:
    """A subject's store in this folder, made if it is not there."""
    if not Group.find(Location.of(store := folder / "store.zarr"), "store"):
        scene = SUBJECTS[subject].scene()
        with creating(store, overwrite=False, credit=scene.credit) as writer:
            write_listing(scene.listing(), writer, Runner(1))
    return store


def _show(root: Path, names: list[str]) -> dict[str, tuple[Summary, Part]]:
    """Only what is missing is made, so that a user's edits survive."""
    (name,) = names
    demo_store(root / name, name)
    subject, folder = SUBJECTS[name], Location.of(root / name)
    scene, files = (
        subject.scene(),
        {"sweep.toml": (Path(__file__).parent / f"sweeps/{name}.toml").read_bytes()},
    )
    for file, content in (files | ({"camera.json": camera_json(MIRROR)} if name == "omni" else {})).items():
        if not (folder / file).exists():
            (folder / file).write(content)
    planned = Sweep.plan(root / name / "sweep.toml")
    summary = finish_sweep(planned, folder, "threads", 1, progress=False)
    pictures = [(caption, photo_uri(each)) for caption, each in subject.draw(scene).items()]
    link = planned.definition.title, f"{name}/{REPORT}"
    return {name: (summary, Part(subject.heading, scene.credit, pictures=pictures, link=link))}
