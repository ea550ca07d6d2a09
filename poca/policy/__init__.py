"""A generator with its adapter: rollout and replay."""
