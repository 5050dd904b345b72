"""What `horocast inspect` finds out about a topic or a file."""
