"""Registers the rules and zero-shot trainers."""
