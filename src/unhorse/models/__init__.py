"""Classifiers and their files."""
