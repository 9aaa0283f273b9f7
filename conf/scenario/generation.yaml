# Generates an exact number of tokens from seeded prompts.
defaults: [inference]
kind: generation
new_tokens: 64
# greedy, sample (with temperature, top_k and top_p) or beam (with num_beams).
strategy: greedy
# A call is a whole generation, so few of them are needed.
warmup_runs: 1
iterations: 5
max_duration: 30
