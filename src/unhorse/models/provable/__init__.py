"""The models whose guarantees hold against any attacker: `votes` for word edits, `monotone` for padding."""
