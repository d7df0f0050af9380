"""The browser app: a second face of the same datasets and workflows as the commands."""
