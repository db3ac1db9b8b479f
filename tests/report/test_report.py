import base64
import re
from html.parser import HTMLParser
from xml.etree import ElementTree

import numpy as np
import pytest
from scipy import stats

import foveate
from foveate import Variable
from foveate.report.ranking import bootstrap
from tests.support import save_images


class Page(HTMLParser):
    """The tags, the picture sources and the table rows of each section."""

    def __init__(self, path):
        super().__init__()
        self.tags, self.sources, self.rows, self.text, self.section = set(), [], {}, {}, "head"
        self.feed(path.read_text())

    def handle_starttag(self, tag, attributes):
        attributes = dict(attributes)
        self.tags.add(tag)
        self.sources += [attributes[key] for key in ("src", "href") if key in attributes]
        self.section = attributes.get("id", self.section)
        if tag == "tr":
            self.rows.setdefault(self.section, []).append([])

    def handle_data(self, data):
        self.text[self.section] = self.text.get(self.section, "") + data
        if data.strip() and self.section in self.rows:
            self.rows[self.section][-1].append(data.strip())


def test_intervals_agree_with_scipy():
    values = np.random.default_rng(0).exponential(size=(300, 2))
    values[::3, 1] = np.nan
    found = bootstrap(values)
    for at, column in enumerate(values.T):
        expected = stats.bootstrap(
            (column[~np.isnan(column)],), np.mean, method="percentile"
        ).confidence_interval
        assert (found.low[at], found.high[at]) == pytest.approx(tuple(expected), abs=0.02)
        assert found.mean[at] == pytest.approx(np.nanmean(column))


@foveate.operator(output=Variable("error", "score", lower_is_better=True))
def error(image, *, offset: float = 0, label: str = "") -> float:
    if offset == 2 and image[0, 0] == 90:
        raise ValueError("<script>alert(1)</script>")
    return float(image[0, 0]) + offset


def report(tmp_path, names, **step):
    images = {name: np.full((8, 8), 10 * at, np.uint8) for at, name in enumerate(names)}
    foveate.import_dataset(save_images(tmp_path / "in", images), tmp_path / "s")
    definition = {"store": tmp_path / "s", "title": "<i>T</i> {{ 1 }}", "steps": [{"op": error, **step}]}
    foveate.sweep(definition, tmp_path / "out", cluster="threads")
    return Page(tmp_path / "out/report.html")


def test_the_ranking_is_paired_fair_and_follows_the_scores_direction(tmp_path):
    with pytest.warns(UserWarning, match="1 results failed"):
        page = report(tmp_path, "abcdefghij", offset=[2, 0, 1])
    # Over its own nine items offset 2 would come first; over the common nine it is last.
    assert [row[1:3] for row in page.rows["ranking"][1:]] == [
        [f"error_offset={n}", f"4{n}.0000"] for n in range(3)
    ]
    assert page.rows["differences"][1] == ["error_offset=1", "1.0000", "1.0000 to 1.0000", "100 %", "ahead"]
    assert re.findall(r"(\w) · error", page.text["examples"]) == list("abcdihgf")
    assert page.rows["failures"][1] == [
        "j",
        "[error_offset=2]",
        "error: ValueError: <script>alert(1)</script>",
    ]
    assert "error_offset" in page.text["parameters"]
    assert f"Foveate {foveate.__version__}" in page.text["method"]


def test_users_text_stays_text_and_the_page_needs_nothing_else(tmp_path):
    page = report(tmp_path, ['<u onclick="x">', "=1+1", "猫"], label=["$\\frac{$ <s>", "_猫"], offset=[0, 1])
    assert not page.tags & {"script", "i", "u", "s", "link"}
    assert "<i>T</i> {{ 1 }}" in page.text["head"]
    assert all(source.startswith("data:image/") for source in page.sources)
    drawn = [base64.b64decode(source.partition(",")[2]) for source in page.sources if "svg" in source[:20]]
    for figure in drawn:
        assert "$\\frac{$ <s>" in "".join(ElementTree.fromstring(figure).itertext())
    assert len(drawn) == 2
    assert "\n'=1+1," in (tmp_path / "out/results.csv").read_text()


def test_one_item_and_one_configuration(tmp_path):
    assert report(tmp_path, "a").rows["ranking"][1][:3] == ["1", "error", "0.0000"]


def test_nothing_to_rank(tmp_path):
    @foveate.operator(output="never")
    def never(image) -> float:
        raise ValueError("no")

    with pytest.warns(UserWarning, match="2 results failed"):
        assert "nothing to rank" in report(tmp_path, "ab", op=never).text["ranking"]
