"""What the terminal and the page both need in order to show a team: labels, diffs and Markdown."""
