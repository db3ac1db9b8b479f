import numpy as np
import pandas as pd
import pytest

import foveate
from foveate import FoveateError
from foveate.chunks.store import Store
from foveate.chunks.writing import updating
from foveate.datasets.names import ItemNames
from tests.support import contents, save_images

CLEAN = "image,observer,x,y,duration\ncafé,A,1200.5,2.25,200\n007,B,3,4,150\ncafé,A,5.5,6,100\n"
EXPECTED = {
    "item": [0, 1, 1],
    "x": [3, 1200.5, 5.5],
    "y": [4, 2.25, 6],
    "observer": ["B", "A", "A"],
    "rank": [1, 1, 2],
    "duration": [150, 200, 100],
}
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")
VARIANTS = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "spaces": CLEAN.replace(",", "   "),
    "padded": CLEAN.replace(",", " , "),
    "decimal commas": EUROPEAN,
    "grouped": EUROPEAN.replace("1200", "1.200"),
    "quoted and grouped": CLEAN.replace("1200.5", '"1,200.5"'),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "title": 'sep=,\nx and y by image\n"Exported, 2 May"\n\n' + CLEAN,
    "empty rows": CLEAN.replace("\n", "\n\n,,,,\n"),
    "trailing separators": CLEAN.replace("\n", ",,\n"),
    "repeated header": CLEAN.replace("007", "image,observer,x,y,duration\n007"),
    "other headings": CLEAN.replace("image,observer,x,y", "Stimulus,Subject ID,FIX_X,Fixation Y [px]"),
    "seconds": CLEAN.replace("duration", "Duration (s)")
    .replace(",200\n", ",.2\n")
    .replace("150", ".15")
    .replace("100", ".1"),
    "file names": CLEAN.replace("café", "C:\\stimuli\\CAFÉ.JPG").replace("007", "7"),
    "bom": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "windows": CLEAN.encode("cp1252"),
}


@pytest.fixture
def store(tmp_path):
    blank = np.zeros((10, 1300), np.uint8)
    foveate.import_dataset(save_images(tmp_path / "in", {"café": blank, "007": blank}), tmp_path / "s")
    return tmp_path / "s"


def table(store, text):
    path = store.parent / "table.csv"
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return path


def column(store, name):
    return foveate.open(store)[f"fixation_{name}"].values.tolist()


@pytest.mark.parametrize("variant", VARIANTS)
def test_tables_as_people_save_them(store, variant):
    assert foveate.add_fixations(store, table(store, VARIANTS[variant])) == (3, 0)
    assert {name: column(store, name) for name in EXPECTED} == EXPECTED


def test_named_columns_one_based_coordinates_and_dropped_fixations(store, command):
    path = table(store, "bild,who,px,py,x\n7,a,0.4,1,9\n7,a,1,1,9\n7,a,1300.5,1,9\n7,a,,1,9\n7,a,1300,10,9\n")
    options = "--item-column", "bild", "--x-column", "px", "--y-column", "py", "--observer-column", "who"
    assert (
        "Added 2 fixations; dropped 3" in command("add", store, "fixations", path, "--one-based", *options)[1]
    )
    assert (column(store, "x"), column(store, "y"), column(store, "rank")) == (
        [0.5, 1299.5],
        [0.5, 9.5],
        [2, 5],
    )
    assert "3 dropped" in command("info", store)[1]


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        ("image;x;y\n7;1,234;5\n", {"decimal": "comma"}, [1.234]),
        ("image;x;y\n7;1,234;5\n", {"decimal": "point"}, [1234]),
        ("image,x,y\n7,.5,.5\n7,.25,.1\n7,0,0\n", {"units": "fraction"}, [650, 325, 0]),
    ],
)
def test_options_settle_what_the_table_leaves_open(store, text, options, expected):
    foveate.add_fixations(store, table(store, text), **options)
    assert column(store, "x") == expected


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("image,x,y\n7,1,2\ncafe,1,2\n", "line 3, column 'image': unknown item 'cafe'; did you mean 'café'"),
        ("image,x,y\n7,1,2\n,1,2\n", "line 3, column 'image': is empty"),
        ("t\n\nimage,x,y\n\n7,left,2\n", "line 5, column 'x': 'left' is not a number"),
        ("image,x,y\n7,1,5,2,5\n", "line 2 has 5 cells under a header of 3"),
        ('image,x,y,note\n7,1,2,"open\n7,3,4,\n', "unexpected end"),
        ("image;x;y\n7;1,234;5\n", "decimals or thousands"),
        ("image;x;y\n7;1,5;2.5\n", "'2.5' is not a number with a decimal comma"),
        ("image,x,fix_x,y\n7,1,2,3\n", "--x-column"),
        ("image,across,y\n7,1,2\n", "no column for x among 'image', 'across', 'y'"),
        ("image,x,y\n7,.5,.5\n7,.25,.1\n7,0,0\n", "within 0..1"),
        ("image,x (deg),y\n7,3,4\n", "may not be in pixels"),
        ("image,x,y,rank\n7,3,4,1.5\n", "not a count"),
        ("image,x,y\n7,3,400\n", "none of the 1 fixations"),
        ("image,x,y\n", "no rows"),
        ("", "no column"),
    ],
)
def test_a_bad_table_is_named_with_its_cause(store, refused, text, cause):
    before = contents(store)
    message = refused("add", store, "fixations", table(store, text))
    assert "table.csv" in message
    assert cause in message
    assert contents(store) == before


def test_replacing_fixations_leaves_no_old_column(store):
    foveate.add_fixations(store, table(store, CLEAN))
    foveate.add_fixations(store, table(store, "image,x,y\n7,3,4\n"), overwrite=True)
    assert "fixation_observer" not in foveate.open(store)


def test_splits_from_a_table(store, command, refused):
    assert "already in 'a'" in refused("add", store, "split", table(store, "item,split\n7,a\n7,b\n"))
    assert "does not apply" in refused(
        "add", store, "split", table(store, "item,split\n7,a\n"), "--one-based"
    )
    assert command("add", store, "split", table(store, "File;Set\ncafé.png;Test\n"))[0] == 0
    assert foveate.open(store, split="test")["item"].values.tolist() == ["café"]


def test_names_match_loosely_only_when_one_item_fits():
    names = ItemNames(["cats/1", "dogs/1", "dogs/2", "a", "A"])
    assert [names.position(name) for name in ("2.png", "/data/Cats/001.jpg", "A")] == [2, 0, 4]
    for name, cause in (("1", "could be cats/1, dogs/1"), ("cats/2", "unknown item")):
        with pytest.raises(FoveateError, match=cause):
            names.position(name)


def test_exported_text_stays_text_and_reads_back(tmp_path, refused):
    store = tmp_path / "s"
    foveate.import_dataset(save_images(tmp_path / "in", {"=1+1": np.eye(9, dtype="u1")}), store)
    foveate.add_fixations(store, table(store, "item,x,y\n=1+1,2.5,3.9999999999\n"))
    foveate.export(store, "fixations", tmp_path / "out")
    assert pd.read_csv(tmp_path / "out/fixations.csv").values.tolist() == [["'=1+1", 2.5, 3.9999999999]]
    assert foveate.add_fixations(store, tmp_path / "out/fixations.csv", overwrite=True) == (1, 0)
    assert "--overwrite" in refused("export", store, "fixations", tmp_path / "out")


def test_an_export_stays_inside_its_folder(store, refused):
    with updating(Store.open(store), True) as writer:
        writer.changes.write("item", np.array(["fine", "../escape"], object), ["item"])
    assert "outside the folder" in refused("export", store, "image", store.parent / "out")
    assert not list(store.parent.rglob("escape*"))
