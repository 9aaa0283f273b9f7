"""Clock, memory, energy, cores, other processes' load, and the comparison of answers."""
