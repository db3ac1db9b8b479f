"""Filters that every subject shares."""
