"""Eigensolvers for the lowest eigenpairs of a pencil."""
