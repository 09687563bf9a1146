"""Explanations that show a perturbation as words."""
