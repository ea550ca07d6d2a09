"""Characters as trees of components."""
