"""Reads users' files: their text, their tables and their examples."""
