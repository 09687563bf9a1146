"""Reading, splitting, tokenizing and batching a user's data."""
