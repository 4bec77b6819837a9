"""The operations on a team. The command line, the model's tools and the Python API all call these."""
