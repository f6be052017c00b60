"""Custom domains: who owns them, what DNS says of them, and Cloud Run's mappings."""
