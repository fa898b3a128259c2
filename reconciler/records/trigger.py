"""Records of what has fired."""

KINDS = ()
