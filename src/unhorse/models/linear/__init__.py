"""The linear baselines."""
