# What `decide` tries when int8 would win but changes too many answers, from the cheapest on. It stops at the first that
# keeps the limit, or that is less than 1.15 times as fast as the leader.
tune:
  # For a classifier.
  backend.redo_share: [0.05, 0.1, 0.2]
  backend.keep_float: [0.15, 0.3, 0.5]
