"""Scoring any method's maps against HDR panoramas. `run.evaluate` is the way in."""
