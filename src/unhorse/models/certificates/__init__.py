"""Proofs that hold against any attacker: against a number of word edits, and against padding."""
