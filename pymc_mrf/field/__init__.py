"""The Markov random field prior, its likelihoods and its sampler."""
