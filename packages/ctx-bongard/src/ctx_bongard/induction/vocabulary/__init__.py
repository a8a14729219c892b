"""What can be said of a drawing. Each attribute, selection, arrangement and relation is one entry of a list."""
