"""Dummy traffic for a running mix: from its traffic to a plan, a prediction and a check."""
