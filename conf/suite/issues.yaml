# Patterns that are known to break exporters, such as control flow and shapes that depend on the data.
models:
  baked_shape: {function: "issues.py:baked_shape"}
  branch_on_shape: {function: "issues.py:branch_on_shape"}
  loop_over_batch: {function: "issues.py:loop_over_batch"}
  branch_on_data: {function: "issues.py:branch_on_data"}
  loop_on_data: {function: "issues.py:loop_on_data"}
  boolean_mask: {function: "issues.py:boolean_mask"}
  nonzero: {function: "issues.py:nonzero"}
  item: {function: "issues.py:item"}
  slice_by_data: {function: "issues.py:slice_by_data"}
  through_numpy: {function: "issues.py:through_numpy"}
  unique: {function: "issues.py:unique"}
  complex_numbers: {function: "issues.py:complex_numbers"}
  own_gradient: {function: "issues.py:own_gradient"}
