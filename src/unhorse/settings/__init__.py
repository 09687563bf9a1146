"""Every option, declared once. A field is a keyword, a flag, its help, and often a key of a config file."""
