"""The training loop, and the parts that it calls on every epoch. Start reading at loop.py."""
