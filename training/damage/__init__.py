"""Trains the network that tells whole faces from damaged, covered and drawn ones."""
