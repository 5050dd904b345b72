"""What the compiled code of the embedder and the forecaster builds on."""
