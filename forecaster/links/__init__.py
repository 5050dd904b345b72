"""What is said of one link, whichever end it is asked from: its chance, surprise and weight."""
