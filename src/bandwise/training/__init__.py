"""One way to fit, validate and export a model. It returns data, never HTML."""
