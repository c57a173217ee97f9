"""From YAML to a space: dimensions, conditions and built-in names."""
