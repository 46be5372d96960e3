"""The compiled moves of the field: arrays and a generator in, no PyMC."""
