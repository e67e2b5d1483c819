"""Times every builtin at two sizes, beside its twin in Python."""
