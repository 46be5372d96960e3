"""Cells and the curves on them. Nothing here imports PyMC."""
