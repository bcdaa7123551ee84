"""Writing a policy to files that need no tfrl, and reading them back."""
