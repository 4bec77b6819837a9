"""A team's records on disk. Nothing here makes a decision."""
