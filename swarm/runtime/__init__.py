"""Running one member: its turns, its mail, its permission checks and its shutdown."""
