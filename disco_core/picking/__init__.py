"""What the picking nodes decide and draw: ranking images, repairing faces, and masks for other packs."""
