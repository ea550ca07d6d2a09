"""What the `poca` commands do."""
