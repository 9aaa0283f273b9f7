# Example for a cluster: a node of four A100s. A job uses one for each rank, or those in device_ids.
defaults: [a100]
expects:
  gpus: 4
slurm:
  gpus: 4
  cpus: 32
  memory: 256GiB
