"""The engine behind `study`, and its presets."""
