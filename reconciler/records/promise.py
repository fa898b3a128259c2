"""Records of follow-ups."""

KINDS = ()
