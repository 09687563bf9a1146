"""Training against word substitution, and certificates."""
