"""Proofs that a decision holds: against word edits, padding and synonyms."""
