"""Sending, receiving and listing mail, within the team and beyond it."""
