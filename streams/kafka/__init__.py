"""The roles: Faust agents that drive the stages from Kafka, exactly once."""
