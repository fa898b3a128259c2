"""Workers that we do not start. They take a clone and a prompt, and report by a file."""
