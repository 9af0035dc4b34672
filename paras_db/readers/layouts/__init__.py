"""Convert lines and rows to batches of baskets, with a module for each layout."""
