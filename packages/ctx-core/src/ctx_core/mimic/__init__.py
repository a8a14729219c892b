"""Transformers that read a support set and write its classifier."""
