"""The parts of the `select` job."""
