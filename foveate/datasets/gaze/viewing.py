"""The viewing geometry: from the screen's pixels to an image's, and from those to degrees."""

from dataclasses import dataclass

import numpy as np

from foveate.chunks.variables import Array
from foveate.datasets.gaze.recording import Recording
from foveate.datasets.options import option_numbers
from foveate.errors import FoveateError

_PLACEMENTS = "center, fit, stretch or LEFT,TOP,WIDTH,HEIGHT"


def pixels_per_degree(screen_pixels: float, screen_size: float, distance: float) -> float:
    """At the screen's centre, from its width in pixels, and that width and its distance in one unit.

    >>> round(pixels_per_degree(1920, 53.1, 60), 1)
    37.9
    """
    return float(2 * distance * np.tan(np.radians(0.5)) * screen_pixels / screen_size)


@dataclass(frozen=True)
class Viewing:
    """What the user says of the set-up. It goes before what a file says."""

    screen: str | None = None
    placement: str | None = None
    screen_width_cm: float | None = None
    distance_cm: float | None = None
    pixels_per_degree: float | None = None

    def __post_init__(self) -> None:
        if (self.screen_width_cm is None) != (self.distance_cm is None):
            raise FoveateError("--screen-width-cm and --distance-cm go together")
        if self.distance_cm and self.pixels_per_degree:
            raise FoveateError("give --pixels-per-degree or the screen's width and distance, not both")

    def to_images(self, recording: Recording, sizes: Array) -> tuple[Array, Array]:
        """Each fixation's `(x, y)` in its image, and that image's pixels per degree or NaN.

        `sizes` has each fixation's image's width and height.
        """
        points = np.stack([recording.columns["x"], recording.columns["y"]], axis=1)
        screen = (
            option_numbers(self.screen, 2, "--screen", "WIDTHxHEIGHT") if self.screen else recording.screen
        )
        if recording.space == "fraction":
            points = points * (sizes if screen is None else screen)
        on_screen = recording.space == "screen" or screen is not None or self.placement
        box = self._box(recording, screen, sizes) if on_screen else np.hstack([0 * sizes, sizes])
        zoom = sizes / box[:, 2:]
        return (points - box[:, :2]) * zoom, self._resolution(recording, screen) * np.sqrt(zoom.prod(axis=1))

    def _box(self, recording: Recording, screen: tuple[float, ...] | None, sizes: Array) -> Array:
        placement = (self.placement or "").lower().replace("centre", "center")
        if placement and placement not in ("center", "fit", "stretch"):
            return np.tile(option_numbers(placement, 4, "--placement", _PLACEMENTS), (len(sizes), 1))
        box = np.full((len(sizes), 4), np.nan) if placement or recording.box is None else recording.box.copy()
        if not (silent := np.isnan(box).any(axis=1) & (recording.item >= 0)).any():
            return box
        if screen is None:
            raise FoveateError(
                "its x and y are on the screen; give --screen WIDTHxHEIGHT and --placement, "
                "or --units pixels if they are the image's own"
            )
        own = sizes[silent]
        if not placement and (odd := (own != screen).any(axis=1)).any():
            found = "the screen is {:g}x{:g} and an image {:g}x{:g}".format(*screen, *own[odd.argmax()])
            raise FoveateError(f"{found}; say how it was shown with --placement {_PLACEMENTS}")
        zoom = screen / own
        shown = own * {"stretch": zoom, "fit": zoom.min(axis=1, keepdims=True)}.get(placement, 1)
        box[silent] = np.hstack([(screen - shown) / 2, shown])
        return box

    def _resolution(self, recording: Recording, screen: tuple[float, ...] | None) -> float:
        if not (self.screen_width_cm and self.distance_cm):
            return self.pixels_per_degree or recording.pixels_per_degree or np.nan
        if screen is None:
            raise FoveateError("--screen-width-cm needs the screen's pixels too; give --screen WIDTHxHEIGHT")
        return pixels_per_degree(screen[0], self.screen_width_cm, self.distance_cm)
