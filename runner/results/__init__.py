"""The report format, and the statistics and tables that are derived from it."""
