"""Videos, folders of frames, and the data sets of flow and of moving objects."""
