"""Tokenization and near-duplicate detection."""
