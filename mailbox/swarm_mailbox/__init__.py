"""Mailboxes: append-only files with one JSON message a line."""
