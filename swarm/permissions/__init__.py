"""Deciding whether a tool call runs, asks or is denied."""
