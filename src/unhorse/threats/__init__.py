"""What a word may become."""
