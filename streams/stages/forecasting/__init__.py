"""The forecaster as a stage, and the answers that are read from it."""
