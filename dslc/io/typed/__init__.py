"""Files whose cells keep a value type, and whose metadata is a .meta, as DAPHNE has them.

Each format is a module with `describe(path)`, `read(path, meta, as_frame)` and `write(data, path)`. A reader may give
either kind of data in any types; `store.py` makes of that what the .meta and the script ask for.
"""
