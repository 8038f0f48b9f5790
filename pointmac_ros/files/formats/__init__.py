"""One module for each format of cloud file. Their errors say "it"; the caller adds the path."""
