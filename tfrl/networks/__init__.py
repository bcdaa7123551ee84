"""The Keras models that agents are made of."""
