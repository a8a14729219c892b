"""Finds the images that are mirrored, turned, cropped, brightened or re-saved copies of each other."""
