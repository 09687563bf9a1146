"""What an attacker may change in a text."""
