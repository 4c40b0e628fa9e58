"""Internal. Shows what `check` and `backtest` found, in each format."""
