"""Saliency models and their scores."""
