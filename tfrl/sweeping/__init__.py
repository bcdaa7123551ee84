"""Many runs from one command: a set of seeds, or a search for good options."""
