"""A project as stacks, and as what `dqgate synth` writes."""
