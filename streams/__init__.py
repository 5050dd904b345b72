"""Events, event time, the stages, and the Kafka roles that drive them."""
