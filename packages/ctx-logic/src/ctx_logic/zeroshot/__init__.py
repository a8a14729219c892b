"""Zero-shot learning: the task, the models, their training and their metrics."""
