"""Trainers of mimics and encoders, and their losses."""
