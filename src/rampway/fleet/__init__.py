"""Many services, environments and regions. Each member is an ordinary release of its own."""
