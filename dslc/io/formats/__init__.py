"""One module per file format, imported on demand.

Each has `read(path, settings)` and `write(data, path, settings)`. One whose files state their size also has
`describe(path, settings)`, and one that can be read into a partitioned matrix has `bands(path, settings)`.
One that has a note for its reader gives it by `author_of(data, settings)`.
Errors say what is wrong and on which line; the caller adds the file's name.
"""
