"""Judging shell commands."""
