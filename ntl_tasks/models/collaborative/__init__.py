"""Collaborative filtering: nearest neighbors and matrix factorization."""
