"""The release record, and what to do next given what is observed. Nothing here does I/O."""
