"""Segmenting images, and scoring boundaries and regions."""
