"""What each of swarm's long-running processes runs."""
