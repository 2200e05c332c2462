"""The only code that talks to PostgreSQL or to artifact storage."""
