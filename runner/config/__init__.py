"""From YAML presets and overrides to a list of checked configs."""
