"""Parsing the files that people write. Nothing here acts on a team."""
