"""What a run will take in memory, time and disk, found out before it starts."""
