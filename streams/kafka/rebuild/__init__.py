"""Starting a graph again from an old copy of its state, or from nothing, under the same prefix."""
