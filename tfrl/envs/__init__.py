"""The one place that builds environments."""
