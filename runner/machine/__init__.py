"""What this machine has and what it is doing: cores, memory, energy, GPUs, the clock and other load."""
