"""Solvers for the covariance matrix of the observations."""
