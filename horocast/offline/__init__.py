"""Runs over files: replays, backtests and training."""
