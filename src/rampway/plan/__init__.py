"""What is live and what a spec wants, compared by meaning. Nothing here does I/O."""
