"""Optical flow, and segmentation by motion."""
