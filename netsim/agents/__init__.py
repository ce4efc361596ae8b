"""The SimPy agents: users and their behaviours, mixes, the observer, the sharing sender."""
