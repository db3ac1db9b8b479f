"""Panoramas: projections, gaze and saliency on the sphere."""
