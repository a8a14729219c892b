"""What zero-shot learning reads: benchmarks, attribute tables, word vectors and WordNet."""
