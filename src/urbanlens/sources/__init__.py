"""The readers, which convert the files of each kind of source to a table."""
