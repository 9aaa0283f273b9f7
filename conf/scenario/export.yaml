# Exports anew, and measures that, the answers and the speed-up over eager. Made for suite=NAME.
defaults: [inference]
kind: export
# true exports for any size, and checks the answers on a second shape too.
dynamic: false
keep_graphs: false
# A suite has many models, so each is timed briefly.
warmup_runs: 3
duration: 0.5
target_error: 0.1
max_duration: 2
