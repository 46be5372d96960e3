"""The field as a continuous distribution with a location and a scale."""
