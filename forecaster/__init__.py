"""Link forecasting over integer ids: ETH, the stream's history and online learning."""
