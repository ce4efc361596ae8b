"""Sweeps: many runs of a scenario or a function, on all cores or a cluster, one row per result."""
