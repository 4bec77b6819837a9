"""A role is a prompt and a list of tools."""
