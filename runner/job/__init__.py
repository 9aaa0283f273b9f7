"""One job's life: its folder, workers and rounds. A job always leaves a report."""
