"""The ordered log that intake writes and every stage follows."""
