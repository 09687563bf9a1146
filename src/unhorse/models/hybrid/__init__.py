"""The hybrid model: a network over repaired words, beside a linear model of n-grams."""
