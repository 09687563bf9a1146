"""Results as HTML and as terminal text."""
