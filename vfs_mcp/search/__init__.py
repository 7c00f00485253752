"""Walking a tree, ignore rules, finding lines, and the content cache."""
