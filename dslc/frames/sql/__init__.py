"""SQL over frames. `syntax` parses a query, `translation` types it and words it for DuckDB, and `engine` runs that."""
