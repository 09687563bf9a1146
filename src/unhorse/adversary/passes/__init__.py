"""Passes over one batch, with the hook that perturbs them."""
