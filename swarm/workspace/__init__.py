"""Where an agent works: files, commands and git, on this machine or another."""
