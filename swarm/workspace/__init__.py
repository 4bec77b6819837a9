"""The files, the shell and git of the folder that an agent works in."""
