"""Pictures in, answers out: preparing them for a model, decoding its outputs, and drawing the results."""
