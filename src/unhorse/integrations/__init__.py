"""unhorse inside other libraries' training loops."""
