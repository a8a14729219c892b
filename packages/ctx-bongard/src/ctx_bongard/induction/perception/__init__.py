"""Classical vision: from a picture to ink, and from ink to figures, lines, corners, holes and clusters."""
