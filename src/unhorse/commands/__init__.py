"""Turn options into calls, for Python and the shell."""
