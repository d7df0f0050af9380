"""The sorter's connections: frames in, verdicts out."""
