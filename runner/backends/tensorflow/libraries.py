"""TensorFlow and Keras, imported so that the user's Keras settings neither apply nor get written."""

import os
import tempfile

os.environ["KERAS_BACKEND"] = "tensorflow"
with tempfile.TemporaryDirectory() as os.environ["KERAS_HOME"]:
    import keras
    import keras_hub
    import tensorflow as tf
del os.environ["KERAS_HOME"]

__all__ = ["keras", "keras_hub", "tf"]
