"""What panes and commands show."""
