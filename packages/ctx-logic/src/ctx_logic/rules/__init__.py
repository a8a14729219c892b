"""Common-sense rules about classes, and the predicates that they are written in."""
