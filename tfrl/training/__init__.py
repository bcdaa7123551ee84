"""The one training loop, and what starts, evaluates and stops it."""
