"""Records of work that other programs do."""

KINDS = ()
