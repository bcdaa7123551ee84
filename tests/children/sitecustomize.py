"""Python runs this at the start of every process that the tests begin."""

import atexit
import gc

# At exit, Python would spend over a second on collecting TensorFlow's modules.
atexit.register(gc.freeze)
