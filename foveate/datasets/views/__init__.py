"""Data sets with several views, depth and cameras: a file per format."""
