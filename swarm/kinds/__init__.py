"""A file for each kind of work that runs as a task."""
