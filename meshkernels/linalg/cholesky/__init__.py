"""The sparse Cholesky factorization."""
