"""`decide`: a sweep that chooses what to time next, and ends on one job."""
