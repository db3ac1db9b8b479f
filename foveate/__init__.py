"""Vision experiments over whole data sets.

Names load on first use, so that importing the package costs nothing.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

if TYPE_CHECKING:
    from foveate import ops as ops
    from foveate.api import run as run
    from foveate.api import score as score
    from foveate.chunks.cameras import pinhole as pinhole
    from foveate.chunks.lazy import apply as apply
    from foveate.chunks.lazy import open as open
    from foveate.chunks.operator import operator as operator
    from foveate.chunks.variables import Variable as Variable
    from foveate.cluster import connect as connect
    from foveate.datasets.export import export as export
    from foveate.datasets.gaze.adding import add_fixations as add_fixations
    from foveate.datasets.importing import import_dataset as import_dataset
    from foveate.datasets.maps import add_maps as add_maps
    from foveate.datasets.splits import add_splits as add_splits
    from foveate.errors import FoveateError as FoveateError
    from foveate.ops.omni.cameras import SphereCamera as SphereCamera
    from foveate.ops.saliency.mixture import Mixture as Mixture
    from foveate.ops.saliency.weights import mixture_weights as mixture_weights
    from foveate.report.notebook import view as view
    from foveate.studies.bullet_time import video_bullet_time as video_bullet_time
    from foveate.studies.clips import track as track
    from foveate.studies.clips import video_overlay as video_overlay
    from foveate.studies.depth import train_d3net as train_d3net
    from foveate.studies.gaze import study_gaze as study_gaze
    from foveate.studies.mixture import train_mixture as train_mixture
    from foveate.studies.omni import calibrate as calibrate
    from foveate.studies.omni import study_faces as study_faces
    from foveate.studies.ratings import study_ratings as study_ratings
    from foveate.studies.salbinet import train_salbinet as train_salbinet
    from foveate.studies.saliency import train_saliency as train_saliency
    from foveate.sweeping import sweep as sweep

_HOMES = {
    "FoveateError": "errors",
    "Mixture": "ops.saliency.mixture",
    "SphereCamera": "ops.omni.cameras",
    "Variable": "chunks.variables",
    "add_fixations": "datasets.gaze.adding",
    "add_maps": "datasets.maps",
    "add_splits": "datasets.splits",
    "apply": "chunks.lazy",
    "calibrate": "studies.omni",
    "connect": "cluster",
    "export": "datasets.export",
    "import_dataset": "datasets.importing",
    "mixture_weights": "ops.saliency.weights",
    "open": "chunks.lazy",
    "operator": "chunks.operator",
    "pinhole": "chunks.cameras",
    "run": "api",
    "score": "api",
    "study_faces": "studies.omni",
    "study_gaze": "studies.gaze",
    "study_ratings": "studies.ratings",
    "sweep": "sweeping",
    "track": "studies.clips",
    "train_d3net": "studies.depth",
    "train_mixture": "studies.mixture",
    "train_salbinet": "studies.salbinet",
    "train_saliency": "studies.saliency",
    "video_bullet_time": "studies.bullet_time",
    "video_overlay": "studies.clips",
    "view": "report.notebook",
}


def __getattr__(name: str) -> Any:
    if name == "ops":
        return import_module("foveate.ops")
    if name in _HOMES:
        return getattr(import_module(f"foveate.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'foveate' has no attribute {name!r}")


def __dir__() -> list[str]:
    return ["__version__", "ops", *_HOMES]
