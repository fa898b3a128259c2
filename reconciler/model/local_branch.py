"""What planning asks about the operator's own copy of a target that lives on a remote."""

from reconciler.model.effects import Query
from reconciler.spec.terms import Target


class LocalBranchLacks(Query[bool], frozen=True, kw_only=True):
    """Whether the local branch of the target's name exists, and does not hold the commit that is the key."""

    default_answer = False

    target: Target
