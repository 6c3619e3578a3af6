"""The `meshkernels` command: argument parsing and reports."""
