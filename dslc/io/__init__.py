"""Data files. `dslc.io.store` loads, saves and describes them; `dslc.io.formats` has one module per format."""
