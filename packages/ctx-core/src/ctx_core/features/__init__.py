"""Encoding each distinct image once, and keeping the result."""
