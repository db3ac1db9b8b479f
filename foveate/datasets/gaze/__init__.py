"""Fixations from eye trackers' files and tables: a reader per format, and the viewing geometry."""
