"""Shows results as text or HTML."""
