"""Comparing runs across settings and seeds."""
