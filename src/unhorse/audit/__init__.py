"""Search for evasions, and count them."""
