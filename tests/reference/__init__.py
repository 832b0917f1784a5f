"""Whole nets in plain float64 numpy, and random cases to judge an engine by. Nothing here imports the package."""
