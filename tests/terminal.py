"""A real terminal for a person to sit at: a pane of a second tmux server, in which a command runs."""

from world import until

SERVER = ("-L", "terminal")


class Terminal:
    def __init__(self, world, command, columns=80, rows=24):
        self._world = world
        size = ("-x", str(columns), "-y", str(rows))
        script = f"unset TMUX; {command}; echo status=$?; sleep 600"
        self.tmux("new-session", "-d", *size, "-c", str(world.project), script)

    def tmux(self, *arguments):
        return self._world.tmux(*SERVER, *arguments)

    def screen(self, *options):
        return self.tmux("capture-pane", "-p", *options)

    def shows(self, *texts):
        def check():
            screen = self.screen()
            return all(text in screen for text in texts) and screen

        return until(check, what=self.screen)

    def press(self, *keys):
        self.tmux("send-keys", *keys)

    def answer(self, subject, *keys):
        """In the review, once that request is selected and its keys are lit."""

        def is_ready():
            screen = self.screen()
            return "y yes" in screen and any("▶" in line and subject in line for line in screen.split("\n"))

        until(is_ready, what=self.screen)
        self.press(*keys)

    def record(self, path):
        """Keep all that is written to the terminal."""
        self.tmux("pipe-pane", f"cat >> {path}")
        until(path.exists)
