"""All that differs between the questions that a model can answer."""
