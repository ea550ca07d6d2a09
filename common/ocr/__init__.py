"""OCR engines, reading order and pictures."""
