"""The engine of `transfer`: a saved model, moved to another instrument or season."""
