# Requests that arrive whether or not the model is free. Each is one example.
defaults: [inference]
kind: load
input_shapes:
  batch_size: 1
# Requests a second. auto finds the most that the model can take within max_p95_ms.
rate: auto
# poisson, constant, closed (with concurrency), or a file of arrival times.
arrivals: poisson
# Copies of the model, which share out the hardware's cores.
replicas: 1
warmup_runs: 1
# Requests arrive for at least `duration` seconds, and there are at least `iterations` of them.
duration: 20
iterations: 20
# The search for the capacity starts no new run after this many seconds.
max_duration: 50
