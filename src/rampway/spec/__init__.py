"""The spec file: its models, how it is read, and the checks that need no network."""
