"""Searches for a text that fools a model."""
