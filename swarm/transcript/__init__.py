"""An agent's history on disk: all that is needed to resume it."""
