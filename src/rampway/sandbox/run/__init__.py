"""Cloud Run: one store of services, its v1 and v2 views, and its data plane."""
