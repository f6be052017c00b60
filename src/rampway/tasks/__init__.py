"""Rampway's steps as Prefect tasks."""
