"""Supervised processes that outlive the reconciler."""
