"""The commands for writing, testing and reviewing contracts. They need no deployment."""
