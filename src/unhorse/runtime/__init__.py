"""Where fits run: devices, worker processes and Ray clusters."""
