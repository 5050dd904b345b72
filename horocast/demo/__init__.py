"""The demo: a year of flights, in this process or through a broker."""
