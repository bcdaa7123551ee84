"""The training loop, the run directory, checkpoints and metric sinks."""
