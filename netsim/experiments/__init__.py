"""Scenario files, sweeps, metrics, plots and reports."""
