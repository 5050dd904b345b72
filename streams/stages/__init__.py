"""The stages that follow the log. Each is a state machine with no transport."""
