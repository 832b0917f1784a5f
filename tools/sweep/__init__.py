"""Times each feature beside a peer, or beside what its bytes and arithmetic explain."""
