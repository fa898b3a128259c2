"""What `status`, `show`, `list` and `logs` answer, for every front end."""
