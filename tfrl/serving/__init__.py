"""Exporting a policy, serving it over gRPC, and calling it."""
