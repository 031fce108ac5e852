"""Diag-CFM: states, training, the one-step sampler and the paper's uncertainty scores."""
