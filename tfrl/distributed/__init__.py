"""Experience from Ray workers, and from actors through MongoDB."""
