"""Playing any policy, and recording it."""
