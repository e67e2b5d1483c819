"""Reverse-mode gradients of the ops that a script asks for."""
