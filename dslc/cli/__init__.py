"""The dslc command."""
