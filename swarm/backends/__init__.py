"""The kinds of agent that a member can be, behind one interface."""
