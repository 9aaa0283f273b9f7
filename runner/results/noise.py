"""Every allowance for timing noise, in a job and in a verdict. Each is a share of a time, unless it says otherwise."""

# Between two processes of one model on a steady machine: the most that they differ by, and the standard deviation of
# the logarithm of their ratio.
BETWEEN_PROCESSES = 0.05
PROCESS_SPREAD = 0.023
# How much slower the process that loads first can stay.
LOAD_ORDER = 0.03
# With fewer pairs of processes than this, their own spread says too little, and runs of rounds are compared instead.
MIN_PAIRS = 4
# A burst of other work ruins single turns, so a speed-up leaves out this share of them at each end. A job is disturbed
# only if more of its turns are.
TRIMMED_TURNS = 0.2
# A round is disturbed if a thread waits for a core for longer. An idle browser costs a few percent, and one busy
# process a third or more.
MOST_WAIT = 0.15

# Identical workers that ran one after the other on a shared machine differed by this much on average.
WITHIN_A_SWEEP = 0.14
# The slowest of 40 equal jobs on a shared machine took 50% longer than the fastest, so about one pair of them in a
# hundred is further apart than this allowance and a limit of 5%.
BETWEEN_SWEEPS = 0.30
# Of rows that cannot be told apart, the simpler one is chosen if it seems at most this much slower.
NEGLIGIBLE = 0.03

# Two runs of one job may differ by this much in their memory, and at a fixed rate in their p95.
MEMORY = 0.05
TAIL_UNDER_LOAD = 0.2
# The standard deviation of a call's time between two searches for a capacity, one soon after the other.
BETWEEN_JOBS = 0.04
# A capacity that is promised holds while calls take this much longer. On a shared machine, searches that were minutes
# apart have found capacities from 23% below their mean to 20% above it.
DRIFT = 0.25
# On each side of a capacity that has too few runs to show their spread.
FEW_RUNS = 0.25
# A predicted capacity is ranked as if it allowed for calls that take this much more or less time.
PREDICTION = 0.1
# How far a baseline's timings differed from job to job while the jobs' own did not.
BASELINE = 0.1
# A p95 from few calls gets this many times the allowance of a median.
ROUGH_P95_FACTOR = 2
# A latency fails a gate that the speed-ups pass only if it is beyond this many times its allowance.
OVERRULING_FACTOR = 1.5

# In a race, a few rounds rule a candidate out only if they miss a limit on time by this much.
FEW_ROUNDS = 0.1
# One burst of noise can spoil half of two rounds. After that few, a candidate has lost only if it is this far behind.
FIRST_ROUNDS = 0.15
# A race makes many comparisons, so a candidate has lost only if it is this many standard errors behind.
RACE_STANDARD_ERRORS = 2.6
# Standard deviations of the machine's speed between two turns of a race, and between two runs of the command.
TURN_SPREAD = 0.15
SITTING_SPREAD = 0.15
# The standard deviation of a race's round until enough rounds have shown their own, and the least that is believed.
ROUND_SPREAD = 0.1
LEAST_ROUND_SPREAD = 0.03
