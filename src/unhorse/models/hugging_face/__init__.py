"""Hugging Face models: opening, fine-tuning and saving them."""
