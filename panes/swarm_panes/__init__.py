"""A team's tmux session. tmux only displays: nothing is typed into a pane or read off one."""
