"""Fixations in JSON: SALICON's annotations, or records of scanpaths or of single fixations."""

from collections.abc import Iterator, Mapping
from functools import lru_cache
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
from pydantic_core import from_json

from foveate.datasets.files import stem
from foveate.datasets.gaze.recording import Recording, Request
from foveate.datasets.gaze.table import USUAL
from foveate.datasets.tables import plain
from foveate.errors import FoveateError, located, reason, some
from foveate.text import read_text

_USUAL = USUAL | {"duration": [*USUAL["duration"], "durations"]}
_LISTS = ("fixations", "scanpaths", "trials", "data")

Record = Mapping[str, Any]
# The keys that the user named, by role.
Chosen = tuple[tuple[str, str], ...]


def read_json(path: Path, request: Request) -> Iterator[Recording]:
    text = read_text(path)
    with located(path):
        try:
            content = from_json(text)
        except ValueError as error:
            raise FoveateError(f"not valid JSON: {error}") from None
        from_salicon = isinstance(content, dict) and {"images", "annotations"} <= content.keys()
        chosen = tuple((role, key) for role, key in request.columns.items() if key)
        records = _salicon(content) if from_salicon else _records(content, chosen, {}, ("item", "observer"))
        yield _recording(stem(path), records, chosen, request)


def _salicon(content: Record) -> Iterator[Record]:
    """Its fixations are (row, column) from 1, on an image of the size that it lists."""
    try:
        images = {image["id"]: image for image in content["images"]}
        for annotation in content["annotations"]:
            image, points = images[annotation["image_id"]], np.reshape(annotation["fixations"], (-1, 2)) - 0.5
            yield {
                "item": image["file_name"],
                "observer": annotation.get("worker_id", annotation.get("id")),
                "x": points[:, 1].tolist(),
                "y": points[:, 0].tolist(),
                "": (0, 0, image["width"], image["height"]),
            }
    except (KeyError, TypeError, ValueError, AttributeError) as error:
        raise FoveateError(f"not in SALICON's layout ({reason(error)})") from None


def _records(node: Any, chosen: Chosen, outer: Record, keys: tuple[str, ...]) -> Iterator[Record]:
    """The objects that hold an x. Keys on the way to them name the item and then the observer."""
    if isinstance(node, list):
        for each in node:
            yield from _records(each, chosen, outer, keys)
    elif not isinstance(node, dict):
        raise FoveateError('holds bare numbers, whose order is open; name them, as in {"x": 1, "y": 2}')
    elif "x" in _roles(tuple(node), chosen):
        yield {**outer, **node}
    elif lists := [key for key in node if plain(key) in _LISTS]:
        beside = {key: value for key, value in node.items() if not isinstance(value, list | dict)}
        named = _roles(tuple(beside), chosen)
        yield from _records(
            node[lists[0]], chosen, {**outer, **beside}, tuple(key for key in keys if key not in named)
        )
    elif keys and all(isinstance(value, list | dict) for value in node.values()):
        for key, value in node.items():
            yield from _records(value, chosen, {**outer, keys[0]: key}, keys[1:])
    else:
        raise FoveateError(f"found no x among the keys {some([repr(key) for key in node], 8)}")


@lru_cache(maxsize=64)
def _roles(keys: tuple[str, ...], chosen: Chosen) -> dict[str, str]:
    present, wanted = {plain(key): key for key in keys}, _USUAL | {role: [name] for role, name in chosen}
    found = {
        role: [present[name] for name in map(plain, names) if name in present]
        for role, names in wanted.items()
    }
    return {role: names[0] for role, names in found.items() if names}


def _recording(name: str, records: Iterator[Record], chosen: Chosen, request: Request) -> Recording:
    needed = {"x", "y", *dict(chosen), *["item"] * (request.item is None)}
    rows: dict[str, list[Any]] = {role: [] for role in (*_USUAL, "box")}
    counts = []
    for number, record in enumerate(records, 1):
        with located(f"record {number}"):
            values = {role: record[key] for role, key in _roles(tuple(record), chosen).items()}
            for role in sorted(needed - values.keys()):
                raise FoveateError(
                    f"has no {role} among {some(list(record), 8)}; name it with --{role}-column"
                )
            scanpath = isinstance(values["x"], list)
            counts.append(count := len(values["x"]) if scanpath else 1)
            for role in values.keys() & {"x", "y", "duration", "rank"}:
                values[role] = values[role] if isinstance(values[role], list) else [values[role]]
                if len(values[role]) != count:
                    raise FoveateError(f"has {count} x and {len(values[role])} {role}")
            if scanpath:
                values.setdefault("rank", range(1, count + 1))
            values["item"] = (
                request.item if request.item is not None else request.items.position(str(values["item"]))
            )
            for role, value in (values | {"box": record.get("")}).items():
                rows[role].append(value)
    if not sum(counts):
        raise FoveateError("holds no fixations")
    columns = {}
    for role in (role for role in _USUAL if role != "item" and rows[role]):
        if len(rows[role]) != len(counts):
            raise FoveateError(f"only some of its records have a {role}")
        if role in ("observer", "condition"):
            columns[role] = np.repeat(np.array(list(map(str, rows[role])), object), counts)
            continue
        try:
            columns[role] = np.array(list(chain.from_iterable(rows[role])), np.float64).reshape(sum(counts))
        except (TypeError, ValueError) as error:
            raise FoveateError(f"its {role} must be numbers ({error})") from None
    item = np.repeat(rows["item"], counts)
    if all(isinstance(box, tuple) for box in rows["box"]):
        return Recording(
            name, item, columns, "screen", box=np.repeat(np.array(rows["box"], float), counts, axis=0)
        )
    return Recording(name, item, columns, "fraction" if request.units == "fraction" else "image")
