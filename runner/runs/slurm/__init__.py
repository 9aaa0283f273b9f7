"""Running a sweep's jobs on a Slurm cluster."""
