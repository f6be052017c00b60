"""Cloud Endpoints and what builds its gateway: ESPv2, Storage, Build and the registry."""
