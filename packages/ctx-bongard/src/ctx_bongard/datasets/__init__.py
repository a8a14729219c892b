"""Readers of the Bongard benchmarks."""
