"""Hiring members, and what becomes of them: their lives, deaths and revivals."""
