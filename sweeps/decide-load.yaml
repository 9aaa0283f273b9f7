# What `decide --rate` tries under load, for the variants that lead its race. It leaves out more replicas than cores.
scenario: load
grid:
  scenario.replicas: [1, 2, 8]
  scenario.max_batch_size: [1, 8]
