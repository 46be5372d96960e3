"""The compiled moves of a normal mixture: arrays and a `Generator` in, no PyMC."""
