# Each job in clean processes of its own, on this machine.
kind: process
# Seconds without progress, downloads aside.
timeout: 600
# Such as 8GiB.
max_memory: null
start_method: auto
