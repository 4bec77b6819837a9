"""A real team on a sample project, driven by a scripted model."""
