"""An agent as a member of a team: its process, its mail, its gates and its leaving."""
