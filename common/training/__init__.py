"""The DataModule, curriculum, ranks, checkpoints and the Lightning harness."""
