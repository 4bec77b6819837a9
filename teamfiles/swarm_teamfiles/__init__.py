"""The team file, and the ways that every file of a team is named, locked and written."""
