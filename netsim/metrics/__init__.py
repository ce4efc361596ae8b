"""Measures of a finished run. Each reads the run in pieces, so memory stays flat."""

from netsim.metrics.delivery import Latency, latency, summary

__all__ = ["Latency", "latency", "summary"]
