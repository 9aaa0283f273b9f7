"""Every option, declared once with its type, default, limits and help text."""
