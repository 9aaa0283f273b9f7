# The root config. `python -m runner --help all` explains every key, and `--cfg job` shows what a command composes.
defaults:
  - _self_
  - backend: pytorch
  - scenario: inference
  - launcher: process
  # Your own conf/local/site.yaml, if there is one. The hardware preset and the command line win over it.
  - optional local@_global_: site
  - hardware: cpu

# A Hub id, a local folder, builtin:NAME or FILE.py:FUNCTION.
model: builtin:bert-small
task: auto
# Your own examples in place of synthetic ones: a text, CSV, JSON, Parquet or Excel file, or a folder of images or audio.
inputs: null
revision: null
no_weights: false
trust_remote_code: false
forward_kwargs: {}
seed: 42
tag: ""

# Each job takes turns with this backend preset, which gives the speed-up its interval. `none` times it alone.
baseline: pytorch
# To judge a change, let the baseline run in another environment, or run another model.
baseline_python: null
baseline_model: null

# Compare the answers with PyTorch eager in float32. A null tolerance follows the precision.
check: true
tolerance: null

# null is outputs/<date>_<time>. Name an existing folder to resume it.
output_dir: null
cache_dir: null
