# Several ranks on this machine, under torch's elastic launcher: DDP for training, and replicas otherwise.
defaults: [process]
kind: torchrun
nproc_per_node: 2
