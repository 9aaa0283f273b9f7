# Example for a cluster: one A100. Copy it to your ./conf/hardware/ and adapt it.
defaults: [cuda]
# A machine that does not match is refused, so that no result carries a false label.
expects:
  gpu: A100
  gpus: 1
# What launcher=slurm asks for. What is left out comes from conf/local/site.yaml.
slurm:
  # partition: gpu
  # constraint: a100
  gpus: 1
  cpus: 8
  memory: 64GiB
