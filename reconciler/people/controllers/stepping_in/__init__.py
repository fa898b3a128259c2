"""The ways in which a person steps in. Each keeps the work that has been paid for."""
