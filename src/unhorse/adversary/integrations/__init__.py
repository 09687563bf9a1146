"""Adversarial training inside other libraries' training loops."""
