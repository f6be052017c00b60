"""The work itself, over Google and the store. Every step looks before it acts, so any can be
run again. Nothing here imports Prefect.
"""
