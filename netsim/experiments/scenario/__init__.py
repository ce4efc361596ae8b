"""Scenario files: a whole simulation as data."""
