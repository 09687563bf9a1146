"""From trials to the best settings."""
