"""What needs a yes, and giving it: requests, rules, modes and the budget."""
