"""The files that people write: config, templates, workflows, definitions and MCP servers."""
