"""Following an output topic, for `horocast watch`."""
