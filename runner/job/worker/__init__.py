"""The processes that load, convert and time. They need only numpy and their runtime."""
