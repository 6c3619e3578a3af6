"""Methods that evaluate a function of the Laplacian."""
