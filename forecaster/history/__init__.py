"""What has happened so far, as it stands now and as it stood at the last boundary."""
