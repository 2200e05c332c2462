"""Loading input files: discovery, readers, file validation and the loader."""
