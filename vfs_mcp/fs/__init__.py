"""The filesystem seam: path grammar, path rules, `Backend` and `RootedFileSystem`."""
