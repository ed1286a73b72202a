"""What the nodes and the trainer share: measurements of images, and the arithmetic on them."""
