"""Pure functions from timed calls to figures and their intervals."""
