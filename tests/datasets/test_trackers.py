import gzip
import json

import numpy as np
import openpyxl
import pandas as pd
import pytest
from scipy.io import loadmat, savemat

import foveate
from foveate import FoveateError
from tests.support import contents, save_images


def blank_store(folder, sizes):
    images = {name: np.zeros(size[::-1], np.uint8) for name, size in sizes.items()}
    foveate.import_dataset(save_images(folder / "images", images), folder / "s")
    return folder / "s"


@pytest.fixture
def store(tmp_path):
    return blank_store(tmp_path, {"a b": (400, 300), "7": (200, 200)})


def added(store, name, content=None, **options):
    path = store.parent / name
    if content is not None:
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
    foveate.add_fixations(store, path, overwrite=True, **options)
    dataset = foveate.open(store)
    columns = {name[9:]: array.values for name, array in dataset.items() if name.startswith("fixation_")}
    return pd.DataFrame(columns | {"item": dataset["item"].values[columns["item"]]})


def rows(table, *columns):
    return table[list(columns)].round(6).to_numpy().tolist()


ASC = """** CONVERTED FROM p.edf
MSG\t10 DISPLAY_COORDS 0 0 799 599
MSG\t20 TRIALID 1
START\t30 \tLEFT\tRIGHT\tSAMPLES\tEVENTS
PRESCALER\t1
EVENTS\tGAZE\tLEFT\tRIGHT
31\t 400.0\t 300.0\t 900.0
EFIX R   31\t95\t65\t  400.0\t  300.0\t   900
MSG\t110 10 !V IMGLOAD CENTER images/a b.png 400 300
EFIX L   90\t105\t16\t  251.0\t  161.0\t   900
EFIX R   90\t105\t16\t  250.0\t  160.0\t   900
EFIX R   120\t200\t81\t  .\t  .\t   0
MSG\t210 probe on
EFIX R   220\t300\t81\t  599.5\t  449.5\t   900
END\t301 \tSAMPLES\tEVENTS\tRES\t  30.00\t  30.00
MSG\t302 !V TRIAL_VAR condition 3D
MSG\t400 TRIALID 2
START\t401 \tLEFT\tSAMPLES\tEVENTS
MSG\t402 !V IMGLOAD FILL 7.jpg
EFIX L   410\t500\t91\t  400.0\t  150.0\t   900
END\t501 \tSAMPLES\tEVENTS\tRES\t  30.00\t  30.00
MSG\t502 !V TRIAL_VAR condition 2D
"""


@pytest.mark.parametrize("name", ["p1.asc", "p1.ASC.gz"])
def test_eyelink_messages_place_each_image(store, name):
    text = ASC.replace("\n", "\r\n").encode()
    table = added(store, name, gzip.compress(text) if name.endswith("gz") else text)
    assert rows(table, "item", "x", "y", "rank", "duration", "observer", "condition") == [
        ["7", 100, 50, 1, 91, "p1", "2D"],
        ["a b", 50, 10, 1, 16, "p1", "3D"],
        ["a b", 399.5, 299.5, 3, 81, "p1", "3D"],
    ]
    np.testing.assert_allclose(foveate.open(store)["pixels_per_degree"], [30 / 12**0.5, 30])


def test_eyelink_options_and_faults(store):
    assert rows(added(store, "p.asc", ASC, eye="left"), "x") == [[100], [51]]
    first = ASC[: ASC.index("MSG\t400")]
    assert rows(added(store, "p.asc", first, onset="Probe"), "x", "rank") == [[399.5, 1]]
    before = contents(store)
    for text, options, cause in (
        (ASC, {"eye": "right"}, "trial at line 17: has no fixations of the right eye"),
        (ASC.replace("599.5", "5x9"), {}, "p.asc: line 14: cannot read"),
        (ASC.replace("GAZE\t", "HREF\t"), {}, "HREF"),
        (ASC.replace("IMGLOAD", "X"), {}, r"names no image.*\(TRIALID, condition\)"),
        (ASC.replace("IMGLOAD", "X"), {"item": "7"}, "screen is 800x600 and an image 200x200"),
        ("", {}, "no EFIX"),
    ):
        with pytest.raises(FoveateError, match=cause):
            added(store, "p.asc", text, **options)
    assert contents(store) == before


@pytest.mark.parametrize(
    ("placement", "point", "zoom"),
    [
        ("center", [150, 100], 1),
        ("Centre", [150, 100], 1),
        ("fit", [350 / 3, 100], 1 / 3),
        ("stretch", [112.5, 100], 12**-0.5),
        ("-50, 100, 1000, 1000", [100, 40], 0.2),
    ],
)
def test_screen_to_image_and_degrees(store, placement, point, zoom):
    geometry = {"screen": "800 x 600", "screen_width_cm": 40, "distance_cm": 57.29}
    table = added(store, "t.csv", "image,x,y\n7,450,300", placement=placement, **geometry)
    np.testing.assert_allclose(rows(table, "x", "y"), [point])
    np.testing.assert_allclose(foveate.open(store)["pixels_per_degree"], [20 * zoom, np.nan], rtol=1e-3)


def test_the_stores_geometry_sets_the_blur_in_every_interface(sample):
    foveate.add_fixations(sample.store, sample.folder / "fixations.csv", pixels_per_degree=3, overwrite=True)
    expected = foveate.score("saliency", sample.store, sigma=3)["cc"]
    np.testing.assert_array_equal(foveate.score("saliency", sample.store)["cc"], expected)
    lazy = foveate.apply(foveate.open(sample.store), foveate.ops.saliency_scores)
    np.testing.assert_array_equal(lazy["cc"], expected)
    assert not np.allclose(foveate.score("saliency", sample.store, sigma=24)["cc"], expected)


TOBII = """Participant name;Presented Media name;Eye movement type;Eye movement type index;\
Gaze event duration [ms];Fixation point X (MCSnorm);Fixation point X [DACS px];Fixation point Y [DACS px];\
Presented Media width;Presented Media height;Presented Media position X (DACSpx);\
Presented Media position Y (DACSpx)
P;;Fixation;1;99;;5;5;;;;
P;welcome.png;Fixation;2;99;0,5;5;5;9;9;0;0
P;7.png;Fixation;3;100;0,25;200;150;400;400;100;50
P;7.png;;;;;;;;;;
P;7.png;Fixation;3;100;0,25;200;150;400;400;100;50
P;7.png;Saccade;3;20;;;;400;400;100;50
P;7.png;Fixation;4;150;0,5;300;250;400;400;100;50
"""


def test_tobii_samples_become_fixations_on_their_media(store):
    with pytest.raises(FoveateError, match=r"line 3.*welcome"):
        added(store, "t.tsv", TOBII)
    with pytest.warns(UserWarning, match="skipped the fixations on 'welcome.png'"):
        table = added(store, "t.tsv", TOBII, skip_unknown=True)
    assert rows(table, "x", "y", "rank", "duration", "observer") == [
        [50, 50, 1, 100, "P"],
        [100, 100, 2, 150, "P"],
    ]


def test_data_viewer_restarts_ranks_with_each_trial_and_needs_the_screen(store):
    text = "RECORDING_SESSION_LABEL\tCURRENT_FIX_START\tCURRENT_FIX_X\tCURRENT_FIX_Y\timage\n"
    text += "".join(f"s\t{start}\t10\t20\t7\n" for start in (5, 300, 7, 250, 600))
    with pytest.raises(FoveateError, match="--screen"):
        added(store, "r.xls", text)
    assert added(store, "r.xls", text, screen="200x200")["rank"].tolist() == [1, 2, 1, 2, 3]
    grouped = text.replace("\t10\t", "\t10,5\t").replace("600", "1.600")
    assert added(store, "r.xls", grouped, screen="200x200")["rank"].tolist() == [1, 2, 1, 2, 3]
    assert added(store, "r.xls", text, units="pixels")["x"].tolist() == [10] * 5


def test_pupil_surfaces_count_upward_and_repeat_for_each_frame(store):
    text = "fixation_id,duration,norm_pos_x,norm_pos_y\n4,90,0.25,0.9\n4,90,0.26,0.9\n5,80,0.5,0.5\n"
    table = added(store, "anna.csv", text, item="a b")
    assert rows(table, "x", "y", "rank", "observer") == [[100, 30, 1, "anna"], [200, 150, 2, "anna"]]


EXPECTED = [["7", "1", 10.5, 20.5, 1], ["7", "1", 30.5, 40.5, 2], ["a b", "2", 4.5, 2.5, 1]]
SINGLE = [dict(zip(("image", "subject", "x", "y"), row, strict=False)) for row in EXPECTED]
JSON = {
    "salicon": {
        "images": [
            {"id": 1, "file_name": "7.jpg", "width": 200, "height": 200},
            {"id": 2, "file_name": "a b.jpg", "width": 400, "height": 300},
        ],
        "annotations": [
            {"image_id": 1, "worker_id": 1, "fixations": [[21, 11], [41, 31]]},
            {"image_id": 2, "worker_id": 1, "fixations": []},
            {"image_id": 2, "worker_id": 2, "fixations": [[3, 5]]},
        ],
    },
    "scanpaths": [
        {"name": "7.jpg", "subject": 1, "X": [10.5, 30.5], "Y": [20.5, 40.5]},
        {"name": "a b.jpg", "subject": 2, "X": [4.5], "Y": [2.5]},
    ],
    "rows": {"version": 3, "fixations": SINGLE},
    "nested": {"7": {"1": {"x": [10.5, 30.5], "y": [20.5, 40.5]}}, "a b": {"2": [{"x": [4.5], "y": [2.5]}]}},
}


@pytest.mark.parametrize("layout", JSON)
def test_json_layouts(store, layout):
    table = added(store, "f.json", json.dumps(JSON[layout]))
    assert rows(table, "item", "observer", "x", "y", "rank") == EXPECTED


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[" * 100_000, "not valid JSON"),
        ('{"7": [[1, 2]]}', "bare numbers"),
        ('[{"name": "7", "x": [1, 2], "y": [1]}]', "record 1: has 2 x and 1 y"),
        ('[{"x": 1, "y": 1}]', "--item-column"),
        ('[{"name": "7", "x": "left", "y": 1}]', "x must be numbers"),
        ('{"images": [], "annotations": [{"image_id": 1}]}', "SALICON"),
        ("[]", "no fixations"),
    ],
    ids=range(7),
)
def test_bad_json(store, text, cause):
    with pytest.raises(FoveateError, match=rf"f\.json: .*{cause}"):
        added(store, "f.json", text)


def test_a_workbook_with_a_sheet_for_each_observer(store):
    book = openpyxl.Workbook()
    book.active.append(["Notes on the study"])
    for observer in "12":
        sheet = book.create_sheet(observer)
        for row in (["Title"], [], ["Image", "X", "Y"]):
            sheet.append(row)
        for item, _, x, y, _ in (row for row in EXPECTED if row[1] == observer):
            sheet.append([int(item) if item.isdigit() else item, x, y])
    book.save(store.parent / "b.xlsx")
    assert rows(added(store, "b.xlsx"), "item", "observer", "x", "y", "rank") == EXPECTED
    for cell, cause in (("B4", "sheet '2', line 4, column 'X'"), ("XFD999999", "past the limit")):
        sheet[cell] = "far"
        book.save(store.parent / "b.xlsx")
        with pytest.raises(FoveateError, match=cause):
            added(store, "b.xlsx")
    with pytest.raises(FoveateError, match="cannot be read as a workbook"):
        added(store, "b.xlsx", (store.parent / "b.xlsx").read_bytes()[:900])


def test_a_folder_has_a_file_for_each_observer_and_conditions_append(store):
    added(store, "gaze/1.csv", "image,x,y\n7,10.5,20.5\n7,30.5,40.5")
    added(store, "gaze/2.tsv", "image\tx\ty\na b\t4.5\t2.5")
    assert rows(added(store, "gaze", condition="2D"), "item", "observer", "x", "y", "rank") == EXPECTED
    foveate.add_fixations(store, store.parent / "gaze", condition="3D", append=True)
    assert foveate.open(store)["fixation_condition"].values.tolist() == ["2D", "2D", "3D", "3D", "2D", "3D"]


def test_a_fixmat_with_one_category(store):
    fields = {"x": [10.0, 30], "y": [20.0, 40], "fix": [2, 3], "SUBJECTINDEX": [5, 5], "category": [1, 1]}
    savemat(store.parent / "f.mat", {"fixmat": fields | {"filenumber": [7, 7], "image_size": [200, 200]}})
    assert rows(added(store, "f.mat"), "item", "x", "rank", "observer") == [
        ["7", 10, 2, "5"],
        ["7", 30, 3, "5"],
    ]
    savemat(store.parent / "f.mat", {"fixmat": fields | {"filenumber": [7]}})
    with pytest.raises(FoveateError, match="'filenumber' must hold 2 numbers"):
        added(store, "f.mat")


class TestRealExports:
    @pytest.fixture
    def trackers(self, real_data):
        return real_data / "data/trackers"

    @pytest.mark.parametrize(("name", "eye"), [("mono500", "L"), ("bino250", "R")])
    def test_eyelink(self, trackers, tmp_path, name, eye):
        store, file = (
            blank_store(tmp_path, {"Left": (1024, 768), "Right": (1024, 768)}),
            trackers / f"eyelink-{name}.asc.gz",
        )
        lines = [line.split() for line in gzip.decompress(file.read_bytes()).decode().splitlines()]
        expected = [list(map(float, line[4:7])) for line in lines if line[:2] == ["EFIX", eye]]
        table = added(store, file, item_column="direction")
        assert sorted(rows(table, "duration", "x", "y")) == sorted(expected)
        assert (table["rank"] == 1).sum() == 4
        assert np.nanmean(foveate.open(store)["pixels_per_degree"]) == pytest.approx(35.2, abs=0.3)

    def test_data_viewer(self, trackers, tmp_path):
        report = pd.read_csv(file := trackers / "dataviewer-report.xls", sep="\t")
        store = blank_store(tmp_path, dict.fromkeys(report["Target"], (1024, 768)))
        table = added(store, file, item_column="Target", screen="1024x768")
        x, y = report["CURRENT_FIX_X"], report["CURRENT_FIX_Y"]
        on_screen = report[(x >= 0) & (x < 1024) & (y >= 0) & (y < 768)]
        assert len(table) == len(on_screen)
        assert table["duration"].sum() == on_screen["CURRENT_FIX_DURATION"].sum()
        assert set(table["condition"]) == set(report["Condition"])

    def test_tobii(self, trackers, tmp_path):
        samples = pd.read_csv(file := trackers / "tobii-pro-lab.tsv", sep="\t")
        events = (
            samples[samples["Eye movement type"] == "Fixation"].groupby("Eye movement type index").first()
        )
        events = events.query("0 <= `Fixation point X` < 1920 and 0 <= `Fixation point Y` < 1080")
        table = added(
            blank_store(tmp_path, {"four blocks": (960, 540)}), file, screen="1920x1080", placement="fit"
        )
        assert table["x"].tolist() == (events["Fixation point X"] / 2).tolist()
        assert table["duration"].tolist() == events["Gaze event duration"].tolist()

    def test_pupil(self, trackers, tmp_path):
        export = pd.read_csv(file := trackers / "pupil-fixations.csv")
        table = added(blank_store(tmp_path, {"world": (1280, 720)}), file, item="world")
        np.testing.assert_allclose(table["y"], (1 - export["norm_pos_y"]) * 720)
        np.testing.assert_allclose(table["duration"], export["duration"])

    def test_fixmat(self, trackers, tmp_path):
        fixmat = loadmat(file := trackers / "fixmat.mat", simplify_cells=True)["fixmat"]
        names = {f"{c}/{n}" for c, n in zip(fixmat["category"], fixmat["filenumber"], strict=True)}
        store = blank_store(tmp_path, dict.fromkeys(names, (128, 96)))
        table = added(store, file, placement="stretch")
        np.testing.assert_allclose(
            np.sort(table["x"]), np.sort(fixmat["x"][fixmat["on_image"] == 1]) / 10, 1e-6
        )
        np.testing.assert_allclose(foveate.open(store)["pixels_per_degree"], 4.5)
