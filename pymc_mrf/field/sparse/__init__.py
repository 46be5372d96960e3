"""The field on graphs and lattices, sampled as one sparse block with its coefficients."""
