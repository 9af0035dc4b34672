"""The implementation of `paras-db stream`."""
