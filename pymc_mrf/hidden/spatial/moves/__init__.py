"""The compiled moves of a spatial mixture."""
