"""The parts of the `sort` job."""
