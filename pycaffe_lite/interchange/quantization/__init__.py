"""Turning a trained net into one that multiplies 8-bit integers."""
