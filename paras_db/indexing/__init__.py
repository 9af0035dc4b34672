"""Build an index: `pipeline` loads a basket source, chooses the floor, mines and writes."""
