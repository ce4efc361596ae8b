"""Attacks, dummy design and sharing policies. Nothing here knows of SimPy."""
