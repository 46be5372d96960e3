"""Models with a hidden discrete state: Markov chains, Potts fields and spatial mixtures."""
