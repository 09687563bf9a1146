"""Swaps of words, and the rules that keep their meaning."""
