"""Readers that turn each file format into a table of cells."""
