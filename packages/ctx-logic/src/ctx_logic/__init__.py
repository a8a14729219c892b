"""Differentiable logic rules and zero-shot learning for ctx."""
