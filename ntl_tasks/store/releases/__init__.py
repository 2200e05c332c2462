"""Releases in PostgreSQL: writing, reading, their lifecycle, and the editorial rules."""
