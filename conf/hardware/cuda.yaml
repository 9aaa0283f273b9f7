# The first CUDA GPU. Without one, its jobs are unsupported.
defaults: [cpu]
device: cuda
slurm:
  gpus: 1
