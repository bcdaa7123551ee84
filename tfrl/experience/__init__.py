"""Rollouts, the collector that makes them and the replay that keeps them."""
