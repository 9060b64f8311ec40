"""One module for each format of volume file. Each turns a path into a `Header`."""
