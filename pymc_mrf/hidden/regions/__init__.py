"""What the models share that give each region of a map one of k risks."""
