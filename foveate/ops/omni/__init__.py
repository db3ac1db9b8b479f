"""Mirror and fisheye cameras: calibration, unwrapping and faces."""
