"""Options, their validation, config files and presets."""
