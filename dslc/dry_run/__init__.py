"""Follows a script without its data, for `dslc check` and `dslc explain`."""
