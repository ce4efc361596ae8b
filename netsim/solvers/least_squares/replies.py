"""Least squares for users who answer their mail."""
