"""A tree of folders in, the files of each checkpoint and the run and step that they belong to out."""
