"""The default model: ETH, the history and the embeddings in one learned ranking."""
