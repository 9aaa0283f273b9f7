# What `decide` tries when int8 would win but changes too many answers, from the cheapest on. It stops at the first that
# keeps the limit, or that is no faster than the leader. A line may name the backend and quantisation that it is for.
jobs:
  # For a classifier.
  - {backend.redo_share: 0.05}
  - {backend.redo_share: 0.1}
  - {backend.redo_share: 0.2}
  - {backend.keep_float: 0.15}
  - {backend.keep_float: 0.3}
  - {backend.keep_float: 0.5}
