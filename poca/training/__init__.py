"""The training step, its metrics and evaluation."""
