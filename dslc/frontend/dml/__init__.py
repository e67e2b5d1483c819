"""The front end for DML."""
