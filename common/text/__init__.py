"""Normalising, quotes, alignment, fonts and prompt records."""
