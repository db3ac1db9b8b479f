"""Depth codecs (Gautier 2012, chapter 4), their anchors and their scores."""
