"""The operators. Whatever is imported here is in the registry, the command line and sweeps."""

from collections.abc import Iterable
from pathlib import Path

from foveate.chunks.operator import AnyOperator, operators_in
from foveate.chunks.plugins import load_operators
from foveate.errors import FoveateError, spelt
from foveate.ops.codec.rates import bd_rate
from foveate.ops.codec.stream import decode_depth, encode_depth
from foveate.ops.codec.trials import code_camera_views, code_depth, code_views
from foveate.ops.depth.classical import trouve, zhuo_sim
from foveate.ops.depth.defocus import defocus
from foveate.ops.depth.learned import d3net, train_d3net
from foveate.ops.depth.lens import blur_diameter
from foveate.ops.depth.scores import depth_scores, uncertainty_scores
from foveate.ops.filters.bilateral import bilateral
from foveate.ops.filters.gaussian import blur
from foveate.ops.filters.noise import add_noise
from foveate.ops.filters.shuffle import block_shuffle
from foveate.ops.gaze.agreement import congruency, human_ceiling, map_auc
from foveate.ops.gaze.density import fixation_counts, fixation_density
from foveate.ops.motion.colours import flow_picture
from foveate.ops.motion.flow import optical_flow
from foveate.ops.motion.layers import segment_motion
from foveate.ops.motion.objects import moving_objects
from foveate.ops.motion.scores import flow_scores, object_scores
from foveate.ops.motion.tracking import track_labels
from foveate.ops.omni.calibration import calibrate_omni
from foveate.ops.omni.faces import detect_faces, face_scores
from foveate.ops.omni.files import load_camera
from foveate.ops.omni.unwrapping import unwrap, wrap, wrap_points
from foveate.ops.quality.scores import ms_ssim, psnr, quality_scores, ssim, vif, vsnr
from foveate.ops.saliency.aim import aim
from foveate.ops.saliency.deep import deep_saliency
from foveate.ops.saliency.features import background, foreground
from foveate.ops.saliency.itti import itti, winner_take_all
from foveate.ops.saliency.le_meur import le_meur
from foveate.ops.saliency.mixture import mixture
from foveate.ops.saliency.priors import center_bias, uniform
from foveate.ops.saliency.salbinet import salbinet
from foveate.ops.saliency.scores import auc, auc_borji, auc_judd, cc, ig, kl, nss, saliency_scores, sauc, sim
from foveate.ops.saliency.transport import emd
from foveate.ops.segmentation.boundary_scores import boundary_scores
from foveate.ops.segmentation.chunk_graph import chunk_graph
from foveate.ops.segmentation.cracks import cut_hierarchy, label_boundaries
from foveate.ops.segmentation.energy import orientation_energy
from foveate.ops.segmentation.partition_scores import partition_scores
from foveate.ops.segmentation.region_scores import region_scores
from foveate.ops.segmentation.ridges import suppress_non_maxima
from foveate.ops.segmentation.segment import contours, segment
from foveate.ops.segmentation.watershed import watershed
from foveate.ops.segmentation.wncut import merge_atoms, normalized_cut, region_graph, wncut
from foveate.ops.sphere.gaze import equator_bias, sphere_density, sphere_scores
from foveate.ops.sphere.projections import from_cubemap, rotate_panorama, to_cubemap, viewport
from foveate.ops.sphere.saliency import panorama_saliency
from foveate.ops.synthesis.inpainting import inpaint
from foveate.ops.synthesis.views import (
    extrapolate_to_camera,
    extrapolate_view,
    interpolate_to_camera,
    interpolate_view,
    warp_to_camera,
    warp_view,
)


def registry(files: Iterable[Path] = ()) -> dict[str, AnyOperator]:
    """Our operators by name, and those of the user's `.py` files."""
    found = operators_in(globals())
    for file in files:
        for name, operator in load_operators(file).items():
            if name in found:
                raise FoveateError(f"{file}: there is already an operator named {name!r}")
            found[name] = operator
    return found


def find(name: str | AnyOperator) -> AnyOperator:
    """The operator that a name stands for: its own, its suite's, or `FILE.py:NAME`."""
    if not isinstance(name, str):
        return name
    file, _, name = name.rpartition(":")
    found = load_operators(Path(file)) if file else registry()
    found = {operator.suite: operator for operator in found.values() if operator.suite} | found
    return found[spelt("operator", name, found)]
