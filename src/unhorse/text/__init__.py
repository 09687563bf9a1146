"""Edit, disguise, fold and tokenize text."""
