"""What the commands that train return."""
