"""The `repository` section of reconciler.yaml."""

from reconciler.spec.fields import Command, Commands, Text
from reconciler.spec.model import Model


class Repository(Model):
    path: Text = "."
    branch: Text = "main"
    setup: Commands = []
    """Run in each clone and each verify checkout."""
    verify: Commands = []
    """For tasks that name none."""
    health_probe: Command | None = None
    """Run after a landing; failure reverts it."""
    remote: Text | None = None
    """Fetch from it before, and push to it to land."""
    pr_command: Command | None = None
