# This machine's CPU, with every core that the process may use.
device: cpu
# null respects the affinity mask and any cgroup quota.
threads: null
inter_op_threads: null
# Pin the job with one of these.
cores: null
numa_node: null
# When other processes load our cores: off, warn or error.
isolation: warn
