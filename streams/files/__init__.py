"""Events from users' files, as they come."""
