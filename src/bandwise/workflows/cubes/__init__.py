"""Training, evaluation, prediction and extraction where the data is a set of captures."""
