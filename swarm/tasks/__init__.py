"""One small state machine for all background work. It knows nothing of teams or roles."""
