"""Logs, to which a run adds one row of named values at a time: CSV, JSON Lines and TensorBoard's events."""
