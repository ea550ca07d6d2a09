"""Files, tables, weights, the hub, endpoints and jobs."""
