"""A folder that runs without this project: the model, its preprocessor, predict.py, and the evidence."""
