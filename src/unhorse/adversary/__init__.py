"""The embedding seam and the objectives that use it."""
