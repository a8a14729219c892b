"""The mimic, and the encoders of drawings."""
