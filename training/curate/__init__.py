"""`python -m training.curate`: from a folder of generations to a delivery in which nobody repeats."""
