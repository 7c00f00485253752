"""Several stores in one tree, each as a folder at the top."""
