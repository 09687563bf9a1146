"""The user's own model: calling it, and reading its answers as class probabilities."""
