from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

import foveate
from foveate import FoveateError, ops
from tests.support import make_store


def test_the_example_notebook_runs():
    notebook = nbformat.read(Path(__file__).parents[2] / "examples" / "explore.ipynb", 4)
    NotebookClient(notebook, timeout=180).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    shown = "".join(output.get("data", {}).get("text/html", "") for output in outputs)
    assert shown.count("data:image/jpeg") == 4
    assert "6 of 6 configurations by nss, over 16 items" in shown
    assert any("late: NSS" in output.get("text", "") for output in outputs)


def test_a_view_computes_only_the_blocks_that_it_shows(tmp_path):
    sample, seen = make_store(tmp_path, [(9, 12)] * 20), []

    @foveate.operator(output="saliency")
    def counted(saliency):
        seen.append(1)
        return saliency

    dataset = foveate.apply(foveate.apply(foveate.open(sample.store), counted), ops.nss)
    view = foveate.view(dataset.assign_coords(item=[f"<i>{n}" for n in range(20)]), count=2)
    assert len(seen) == 4  # one shard
    assert repr(view) == "2 of 20 items, with saliency"
    assert "<i>" not in view.html
    assert f"{abs(ops.nss(sample.maps['im1'], *sample.points('im1'))):.4f}" in view.html
    with pytest.raises(FoveateError, match="did you mean 'saliency'"):
        foveate.view(dataset, "salency")


def test_results_are_ranked_in_their_scores_direction(sample):
    steps = [{"op": "blur", "sigma": [0, 5]}, {"op": "saliency_scores"}]
    results = foveate.sweep({"store": sample.store, "steps": steps}, sample.folder / "out", cluster="threads")
    for score, pick in (("kl", "idxmin"), ("sim", "idxmax")):
        best = getattr(results[score].mean("item"), pick)().item()
        assert f"blur_sigma={best:g}<" in foveate.view(results, score, count=1).html
