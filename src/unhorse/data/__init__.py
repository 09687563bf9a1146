"""From a user's file to batches of token ids."""
