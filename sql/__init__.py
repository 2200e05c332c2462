"""Migrations and named queries, shipped as a package."""
