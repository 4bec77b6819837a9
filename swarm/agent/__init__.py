"""The agent loop. It knows nothing of tmux, teams or roles."""
