"""Datasets, features, episodes, classifiers, training and evaluation for ctx."""
