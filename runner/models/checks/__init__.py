"""Whether a job's answers are the reference's, and how good they are on the user's examples."""
