"""Rampway's Prefect flows."""
