"""NIReward: labelling pairs of images, and training and testing a critic on them."""
