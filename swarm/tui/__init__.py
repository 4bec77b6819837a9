"""What is drawn in a pane."""
