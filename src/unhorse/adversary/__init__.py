"""Adversarial training on a model's embeddings, and its objectives."""
