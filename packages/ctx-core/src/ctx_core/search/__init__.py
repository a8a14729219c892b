"""Finds one class in a library, with the library as context. All of it works on features, on the CPU.

A `Context` describes a sample of the library. A `Query` holds the examples and words, from which `fit_finder` fits cues
and weighs them. The finder scores every image, and then turns all those scores into a `Curve` of logits.
"""
