"""The jobs that `everything.py` times, in groups.

Each generator takes a mesh, a temporary directory, and a predicate `is_selected(job_name)` with
which it can skip an expensive setup. For each job it yields the name, our function, and a dict of
the peers' functions. A peer whose name starts with a parenthesis computes a different result.
"""
