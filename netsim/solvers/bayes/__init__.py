"""A Bayesian attack that solves all rounds together and learns its own prior."""

from netsim.solvers.bayes.attack import bayes

__all__ = ["bayes"]
