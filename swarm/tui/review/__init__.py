"""`swarm review`: the requests, the changes and the merge queue, full screen."""
