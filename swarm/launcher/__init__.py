"""Starting and reaping a team's processes. It is handed what they run."""
