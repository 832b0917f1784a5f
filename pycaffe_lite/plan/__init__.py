"""How a net's layers are wired, fused, given memory and run."""
