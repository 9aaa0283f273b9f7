# Settings for one cluster or machine. Copy this to conf/local/site.yaml in the folder that you run from.

# The nodes must see this folder, as they must see output_dir and the Python environment.
cache_dir: /scratch/${oc.env:USER}/runner-cache

hardware:
  slurm:
    partition: compute
    account: my-project
    time: "1:00:00"
    # setup: ["module load cuda"]
