"""A module for each file format, with `read(path)` and, if it is writable, `write(path, data)`."""
