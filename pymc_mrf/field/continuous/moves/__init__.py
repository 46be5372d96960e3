"""The compiled density of a `FieldDistribution`: arrays in, no PyMC."""
