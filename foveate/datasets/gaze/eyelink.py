"""EyeLink's ASC files: fixation events, with the messages that Data Viewer also reads."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from foveate.chunks.variables import Array
from foveate.datasets.files import stem
from foveate.datasets.gaze.recording import Recording, Request, ranks_within
from foveate.datasets.gaze.table import USUAL
from foveate.datasets.tables import plain
from foveate.errors import FoveateError, located, some, unknown
from foveate.text import read_text

# Nearly all lines are samples, which start with a digit.
_EVENT = re.compile(r"\n(MSG|EFIX|START|END|EVENTS|PRESCALER)[ \t]+(.*)")
_MESSAGE = re.compile(r"([\d.]+)\s+(?:(-?\d+)\s+(?=\S))?(.*)")
_PICTURE = re.compile(r"!V IMGLOAD (FILL|CENTER|TOP_LEFT)\s+(.*?)((?:\s+-?[\d.]+){2}|(?:\s+-?[\d.]+){4}|)$")


@dataclass
class _Trial:
    line: int
    variables: dict[str, str] = field(default_factory=dict)
    # The eye, start, end, duration, x and y.
    fixations: list[tuple[str, float, float, float, float, float]] = field(default_factory=list)
    # Each image's time, anchor, file and the numbers that place it.
    pictures: list[tuple[float, str, str, list[float]]] = field(default_factory=list)
    onset: float | None = None
    recorded: bool = False


class _Session:
    """The trials of a file. They begin at TRIALID messages or, without those, with each recording."""

    def __init__(self, text: str, onset: str | None) -> None:
        self.trials = [_Trial(1)]
        self.corners: list[float] | None = None
        self.resolutions: list[float] = []
        self._onset, self._scale = onset, 1.0
        self._line, read = 0, 0
        for event in _EVENT.finditer(text := "\n" + text.replace("\r\n", "\n").replace("\r", "\n")):
            self._line += text.count("\n", read, event.start() + 1)
            read = event.start() + 1
            try:
                getattr(self, f"_{event[1].lower()}")(event[2].strip())
            except (ValueError, IndexError) as error:
                cause = error if isinstance(error, FoveateError) else f"cannot read {event[0].strip()[:80]!r}"
                raise FoveateError(f"line {self._line}: {cause}") from None

    def _start(self, _: str) -> None:
        if self.trials[-1].recorded and "TRIALID" not in self.trials[-1].variables:
            self.trials.append(_Trial(self._line))
        self.trials[-1].recorded = True

    def _events(self, rest: str) -> None:
        if (kind := rest.split()[0]) != "GAZE":
            raise FoveateError(f"its events are in {kind} coordinates, not the screen's")

    def _prescaler(self, rest: str) -> None:
        self._scale = float(rest)

    def _end(self, rest: str) -> None:
        if found := re.search(r"RES\s+(\d[\d.]*)\s+(\d[\d.]*)", rest):
            self.resolutions += [float(side) / self._scale for side in found.groups() if float(side)]

    def _efix(self, rest: str) -> None:
        eye, *cells = rest.split()
        start, end, duration, x, y = (
            np.nan if cell == "." else float(cell.replace(",", ".")) for cell in cells[:5]
        )
        self.trials[-1].fixations.append((eye, start, end, duration, x / self._scale, y / self._scale))

    def _msg(self, rest: str) -> None:
        if not (found := _MESSAGE.fullmatch(rest)):
            return  # an empty message
        # A number before the text says how long before the message its event happened.
        time, text, trial = float(found[1]) - int(found[2] or 0), found[3], self.trials[-1]
        words = text.split()
        if words[0] == "TRIALID":
            # Some programs send it just after recording has started.
            if trial.fixations or "TRIALID" in trial.variables:
                self.trials.append(trial := _Trial(self._line))
            trial.variables["TRIALID"], trial.line = text.removeprefix("TRIALID").strip(), self._line
        elif words[0] in ("GAZE_COORDS", "DISPLAY_COORDS"):
            self.corners = [float(word) for word in re.findall(r"-?\d[\d.]*", text)[:4]]
        elif words[:2] == ["!V", "TRIAL_VAR"] and len(words) > 2:
            trial.variables[words[2]] = " ".join(words[3:])
        elif picture := _PICTURE.match(text):
            trial.pictures.append((time, picture[1], picture[2], list(map(float, picture[3].split()))))
        if self._onset and trial.onset is None and text.casefold().startswith(self._onset.casefold()):
            trial.onset = time


def read_asc(path: Path, request: Request) -> Iterator[Recording]:
    text = read_text(path)
    with located(path):
        session = _Session(text, request.onset)
        trials = [trial for trial in session.trials if trial.fixations]
        if not trials:
            raise FoveateError("has no EFIX lines; convert the EDF file with its events")
        left, top, right, bottom = session.corners or [0, 0, np.nan, np.nan]
        screen = (right - left + 1, bottom - top + 1)
        parts = []
        for trial in trials:
            with located(f"the trial at line {trial.line}"):
                parts.append(_columns(trial, request, screen))
        if not all(part.keys() == parts[0].keys() for part in parts):
            raise FoveateError("only some of its trials have a variable for the observer or the condition")
    columns = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    columns["x"] -= left
    columns["y"] -= top
    item, box = columns.pop("item"), columns.pop("box")
    resolution = float(np.median(session.resolutions)) if session.resolutions else None
    if request.units == "pixels":
        yield Recording(stem(path), item, columns, pixels_per_degree=resolution)
    else:
        yield Recording(
            stem(path), item, columns, "screen", screen if session.corners else None, box, resolution
        )


def _columns(trial: _Trial, request: Request, screen: tuple[float, float]) -> dict[str, Array]:
    eyes = np.array([fixation[0] for fixation in trial.fixations])
    eye = request.eye[0].upper() if request.eye else max(eyes)  # the right, if it was recorded
    if eye not in eyes:
        raise FoveateError(f"has no fixations of the {request.eye} eye")
    if request.onset and trial.onset is None:
        raise FoveateError(f"has no message that starts with {request.onset!r}")
    rows = np.array([fixation[1:] for fixation in trial.fixations])[eyes == eye]
    _, end, duration, x, y = rows[rows[:, 1] > (trial.onset or -np.inf)].T
    item, box, showing = _pictures(trial, request, screen, end)
    columns = {"item": item, "box": box, "x": x, "y": y, "duration": duration, "rank": ranks_within(showing)}
    for role in ("observer", "condition"):
        if (value := _variable(trial, role, request)) is not None:
            columns[role] = np.full(len(x), value, object)
    return {name: column[showing >= 0] for name, column in columns.items()}


def _pictures(
    trial: _Trial, request: Request, screen: tuple[float, float], end: Array
) -> tuple[Array, Array, Array]:
    """For each fixation: its item, where that was, and which of the trial's pictures it is, or -1."""
    pictures = sorted(trial.pictures, key=lambda picture: picture[0])
    if request.item is not None or request.columns.get("item") or not pictures:
        item = request.item
        if item is None:
            if (name := _variable(trial, "item", request)) is None:
                held = some(list(trial.variables), 8) or "none"
                raise FoveateError(
                    f"names no image; give --item, or --item-column with its variable ({held})"
                )
            item = request.items.position(name)
        box = _box(pictures[0], item, request, screen) if len(pictures) == 1 else [np.nan] * 4
        return np.full(len(end), item), np.tile(box, (len(end), 1)), np.zeros(len(end), int)
    items = [request.items.position(picture[2]) for picture in pictures]
    boxes = [_box(picture, item, request, screen) for picture, item in zip(pictures, items, strict=True)]
    showing = np.searchsorted([picture[0] for picture in pictures], end) - 1
    if len(pictures) == 1 and (showing < 0).all():
        showing[:] = 0  # sent with the trial's variables, after its end
    return np.array(items)[showing], np.array(boxes)[showing], showing


def _box(
    picture: tuple[float, str, str, list[float]], item: int, request: Request, screen: tuple[float, float]
) -> list[float]:
    _, anchor, _, numbers = picture
    if anchor == "FILL":
        return [0, 0, *screen]
    size = np.array(numbers[2:] or request.sizes[item], float)
    at = np.array(numbers[:2] or (np.array(screen) / 2 if anchor == "CENTER" else (0, 0)))
    return [*(at - size / 2 * (anchor == "CENTER")), *size]


def _variable(trial: _Trial, role: str, request: Request) -> str | None:
    values = {plain(name): value for name, value in trial.variables.items()}
    if chosen := request.columns.get(role):
        if plain(chosen) not in values:
            raise unknown("trial variable", chosen, trial.variables)
        return values[plain(chosen)]
    return next((values[name] for name in map(plain, USUAL[role]) if name in values), None)
