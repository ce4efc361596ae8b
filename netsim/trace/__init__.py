"""Runs and observations, their files, and the tables that people bring."""
