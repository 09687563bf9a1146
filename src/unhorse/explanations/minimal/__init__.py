"""The fewest fluent changes to a text that change its prediction."""
