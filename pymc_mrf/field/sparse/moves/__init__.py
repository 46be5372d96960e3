"""Compiled moves of a sparse block."""
