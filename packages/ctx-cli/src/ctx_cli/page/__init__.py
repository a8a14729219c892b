"""The labelling page: a server on this machine only, and the files in `static`, which need no build step."""
