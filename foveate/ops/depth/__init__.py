"""Depth from defocus: the lens, estimators and scores."""
