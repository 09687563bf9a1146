"""A whole audit: the threshold, each threat on each text, and the figures."""
