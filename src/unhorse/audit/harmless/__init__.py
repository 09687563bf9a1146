"""The other side of an audit: what the model makes of harmless texts."""
