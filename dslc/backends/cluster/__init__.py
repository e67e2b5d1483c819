"""Worker processes behind a Dask scheduler. The only importer of `distributed`."""
