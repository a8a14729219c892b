"""Trainers that train an image encoder, and their losses."""
