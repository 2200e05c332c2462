"""File validation, row validation and the parsers of each column type."""
