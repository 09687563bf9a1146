"""The searches, and the runner that batches and rechecks them."""
