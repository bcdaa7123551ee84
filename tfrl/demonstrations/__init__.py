"""Recorded behaviour: its files, and starting an agent from it."""
