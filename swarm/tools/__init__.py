"""The model's tools, a file for each family, and the roles that are given them."""
