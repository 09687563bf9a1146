"""Experiments: arms are fitted on several seeds and contrasted, with or without a search."""
