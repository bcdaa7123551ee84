"""Keras models, action distributions and graph compilation."""
