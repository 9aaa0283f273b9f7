"""The parts of --help that are written by hand. They import nothing, so that they come at once."""

from runner import PROGRAM

OVERVIEW = f"""\
Which runtime, precision and batch size should you ship a model on? This times it on each, checks
that its answers hold, and names the best.

Examples
  {PROGRAM} decide model=./my-model inputs=val.csv --ship ship
  {PROGRAM} backend=openvino,pytorch -m
  {PROGRAM} model=./my-model sweep=runtimes batch_size=1,8,32
  {PROGRAM} model=./my-model scenario=load max_p95_ms=50
  {PROGRAM} model=./new baseline=self baseline_model=./old backend=openvino --fail-over 5%

Commands
  decide KEY=VALUE...    race the candidates, and name the one to ship
  KEY=VALUE... [-m]      run one job; with -m, one for each value between commas
  recommend PATH...      choose among stored results, within limits
  compare OLD NEW        show what changed between two runs
  aggregate PATH...      gather results into one table and report page
  serve                  start the web app
  list                   show the presets, built-in models and tasks
  status DIR             show how far a sweep has got
  cancel DIR             stop a sweep's Slurm jobs
  push DIR, pull ID      share results through the Hugging Face Hub
  cache [list|clear]     see or clear the converted models

The keys that most runs need
  model=          a folder, a Hub id, or an ONNX, OpenVINO or GGUF file
  inputs=         your own examples, such as a CSV with the columns text and label
  backend=        pytorch, onnxruntime, openvino, llamacpp, endpoint and more
  scenario=       inference, generation, load, training or export
  hardware=       cpu, cpu-1core or cuda
  output_dir=     where results go; name the same folder again to resume

More help
  {PROGRAM} decide --help             a command's flags
  {PROGRAM} --help backend=openvino   a preset's options; also scenario=load, launcher=slurm
  {PROGRAM} --help baseline           one key, or a group such as hardware
  {PROGRAM} --help all                every flag, key and exit code"""

FLAGS = f"""\
Flags
  -m, --multirun      sweep over values that are separated by commas
  --fail-over 5%      exit with 1 if a job is this much slower than its baseline; see baseline_model
  --min-agreement X   exit with 1 if fewer answers match the baseline's; also --max-accuracy-drop
  --strict            with one of these limits, exit with 1 also if it cannot tell
  --cfg job           print each job's config and run nothing; also hydra or all
  --package KEY       with --cfg, print only this part
  --config-name FILE  start from your own root config, or from a job's saved config.yaml
  --config-dir DIR    look for presets here first, before ./conf; also --config-path
  --info [TOPIC]      show how Hydra composed the config
  -sc install=bash    tab completion: eval "$({PROGRAM} -sc install=bash)"
  --version

Exit codes
  0    at least one job is ok, and every other is ok or unsupported
  1    a job failed or gave wrong answers, or none is ok
  2    the command or config is wrong, and nothing ran
  130  interrupted"""
