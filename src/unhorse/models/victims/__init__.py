"""The models' quick ways to answer a search."""
