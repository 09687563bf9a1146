"""Experiments on classifiers and regressions."""
