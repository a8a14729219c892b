"""The ctx command."""
