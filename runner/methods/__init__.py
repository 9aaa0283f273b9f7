"""How a job is timed."""
