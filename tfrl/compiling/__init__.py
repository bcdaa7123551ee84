"""Running functions of tensors quickly: as graphs, through XLA, or translated to NumPy."""
