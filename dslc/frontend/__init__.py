"""Parsers, and their lowering to the core IR."""
