# One call is one training step on a seeded dataset: forward, backward and optimiser.
defaults: [inference]
kind: training
warmup_runs: 40
iterations: 100
max_duration: 60
dataset_size: 500
# By transformers' names, such as optim, learning_rate, gradient_accumulation_steps and gradient_checkpointing.
training_arguments: {}
