"""What several commands share. Nothing here imports the rest of the trainer."""

SHOWN_SIDE = 1024  # the longest side of an image that is shown to a judge
