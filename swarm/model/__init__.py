"""The model: the only code that imports the Anthropic SDK."""
