"""Presets: one YAML per experiment, holding only what differs from the defaults."""
