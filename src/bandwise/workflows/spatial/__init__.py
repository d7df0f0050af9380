"""Training spatial networks on the windows around labelled pixels."""
