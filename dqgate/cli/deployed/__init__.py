"""The commands that read and operate deployed contracts."""
