"""Loading models of any format, and converting between formats."""
