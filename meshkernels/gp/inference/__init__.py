"""Estimation of hyperparameters."""
