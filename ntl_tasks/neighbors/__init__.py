"""Exact nearest neighbor search by cosine similarity."""
