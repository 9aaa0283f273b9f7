# One thread, pinned to one core.
defaults: [cpu]
threads: 1
max_cores: 1
