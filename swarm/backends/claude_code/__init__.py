"""A member that is the real, interactive `claude`."""
