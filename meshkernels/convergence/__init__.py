"""Convergence of discrete Laplacians to those of analytic spaces."""
