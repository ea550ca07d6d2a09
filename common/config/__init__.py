"""Loading configs, and parts by import path."""
