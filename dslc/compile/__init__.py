"""Translates the IR to Python, and runs the program."""
