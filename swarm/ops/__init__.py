"""The operations on a team."""
