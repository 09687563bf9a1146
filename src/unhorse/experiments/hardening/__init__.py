"""Hardening a classifier: its rows, its threshold, its fits and their audit."""
