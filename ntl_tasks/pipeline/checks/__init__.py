"""Data quality checks of the input and of a release, and their enforcement."""
