"""Confining an agent's commands with bubblewrap. session.py puts the parts together."""
