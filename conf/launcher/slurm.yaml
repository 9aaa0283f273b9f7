# Each job on a Slurm node, with the resources in hardware.slurm. Needs the slurm extra.
defaults: [process]
kind: slurm
# false returns once the jobs are submitted; `status`, `cancel` and `aggregate` take it from there.
wait: true
