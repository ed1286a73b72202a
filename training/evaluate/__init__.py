"""The paper's evaluation: draw a test set, score a folder of images whatever made them, and compare the scores."""
