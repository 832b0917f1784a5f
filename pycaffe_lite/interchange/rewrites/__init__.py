"""Turning a net into other layers that compute the same, as converting between formats needs."""
