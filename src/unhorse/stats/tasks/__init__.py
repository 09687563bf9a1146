"""What a model predicts of a text: one class, several labels, or a number."""
