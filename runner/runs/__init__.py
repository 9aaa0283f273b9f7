"""Which jobs run, and where: a sweep, a race, Slurm, and the functions that Python programs call."""
