# Small modules that each stress one feature.
models:
  linear: {function: "explicit.py:linear"}
  convolution: {function: "explicit.py:convolution"}
  embedding: {function: "explicit.py:embedding"}
  normalisation: {function: "explicit.py:normalisation"}
  attention: {function: "explicit.py:attention"}
  recurrent: {function: "explicit.py:recurrent"}
  einsum: {function: "explicit.py:einsum"}
  indexing: {function: "explicit.py:indexing"}
  reductions: {function: "explicit.py:reductions"}
  several_outputs: {function: "explicit.py:several_outputs"}
  resizing: {function: "explicit.py:resizing"}
  in_place: {function: "explicit.py:in_place"}
  condition: {function: "explicit.py:condition"}
