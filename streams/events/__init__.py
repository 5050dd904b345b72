"""What an event is: its shape, limits, times and periods, and the mapping that finds it."""
