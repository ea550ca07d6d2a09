"""Run folders, logs, curves, reports and studies."""
