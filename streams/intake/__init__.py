"""Every decision that depends on arrival: validation, event time, repeats and ids."""
