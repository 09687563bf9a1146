"""The verdict on predictions, wherever they come from."""
