"""Canary releases for APIs on Google Cloud Run."""
