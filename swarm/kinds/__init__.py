"""The kinds of running work, and the runtime of an agent in a team."""
