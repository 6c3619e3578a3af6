"""The work of each subcommand, from input files to output files."""
