"""The disguises and rewrites with which people get a text past a filter."""
