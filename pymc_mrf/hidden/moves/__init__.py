"""The compiled moves of the hidden-state models: arrays and a generator in, no PyMC."""
