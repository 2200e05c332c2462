"""Offline evaluation of models against held-out reads and ratings."""
