"""One `Searcher`, with a file for each stage."""
