"""Reading the files people write: their bytes, their variables and their YAML or JSON."""
