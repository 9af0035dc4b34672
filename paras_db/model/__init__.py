"""The data types that the other layers share."""
