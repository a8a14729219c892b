"""Where training episodes come from: stored features, image files or the generator."""
