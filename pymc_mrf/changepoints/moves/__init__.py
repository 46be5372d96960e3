"""The compiled moves of a step intensity: arrays and a generator in, no PyMC."""
