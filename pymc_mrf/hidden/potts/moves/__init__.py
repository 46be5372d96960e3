"""The compiled moves of a Potts field."""
