"""One module for each instrument format. Each has `read(path, options) -> Stored`."""
