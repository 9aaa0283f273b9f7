"""Starts and supervises processes, and passes typed messages between them. It knows nothing of models."""
