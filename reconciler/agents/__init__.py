"""What an agent is given, and how its output is read."""
