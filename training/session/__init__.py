"""One start-up for every command, and then a run from its first epoch to its last."""
