"""Inspections as text, pictures, tables and pages."""
