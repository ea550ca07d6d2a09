"""What the `idspect` commands do."""
