"""A model behind HTTP. Only `app.py` needs FastAPI."""
