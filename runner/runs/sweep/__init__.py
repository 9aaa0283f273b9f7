"""Many jobs in one folder: what is done already, and running the rest."""
