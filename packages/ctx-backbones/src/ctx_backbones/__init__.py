"""Image encoders for ctx, with their preprocessing and augmentations."""
