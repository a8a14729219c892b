"""One plugin of each kind for ctx."""
