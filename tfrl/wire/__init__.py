"""TF-Serving's messages and tensors, without TensorFlow."""
