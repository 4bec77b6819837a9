"""The work itself: the board, tasks, edits and worktrees."""
