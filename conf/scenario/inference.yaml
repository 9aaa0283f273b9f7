# One forward pass over a batch of seeded inputs.
kind: inference
input_shapes:
  batch_size: 2
  sequence_length: 16
  # Image, audio and choice sizes default to the model's own: height, width, num_channels,
  # audio_sequence_length, feature_size, nb_max_frames, num_choices, decoder_sequence_length.
warmup_runs: 10
# Both of these are always met.
iterations: 10
duration: 3
# A paired job goes on until its speed-up is known to within target_error, or until max_duration.
target_error: 0.02
max_duration: 20
memory: true
energy: false
