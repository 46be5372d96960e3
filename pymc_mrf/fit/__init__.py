"""The `fit_*` functions."""
