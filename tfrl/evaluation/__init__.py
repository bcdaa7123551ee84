"""Playing any policy, recording it, and comparing runs."""
