"""News recommendations for new users and new articles."""
