"""From a record to its answer: reader, batcher, runtime, decoder. Start with pipeline.py.

runner measures and checks a model through these modules, and copies them into each folder that it ships. So they import
only each other, numpy, and the libraries that one kind of model needs.
"""
