"""Pure functions from measurements to figures and intervals. Each module declares the metrics that it computes."""
