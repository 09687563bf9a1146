"""The reports of the commands that train."""
