"""What a fork server imports once, so that each `tfrl` that it starts is ready seconds sooner."""

from tfrl.cli import commands, main  # noqa: F401
from tfrl.system.quick_import import quick_imports

with quick_imports():
    import keras  # noqa: F401
    import tensorflow_probability  # noqa: F401
