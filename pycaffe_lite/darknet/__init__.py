"""Darknet's .cfg, .weights and .data files."""
