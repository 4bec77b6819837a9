"""A scripted model on loopback, for the demo, for swarm's tests and for your own."""

from swarm.testing.script import Reply, Request, call, fail, say
from swarm.testing.server import ScriptedServer

__all__ = ["Reply", "Request", "ScriptedServer", "call", "fail", "say"]
