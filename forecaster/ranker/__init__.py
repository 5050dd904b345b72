"""The default model: short walks over the history find candidates, and a network ranks them."""
