"""The HTTP surface: callbacks, REST and the console."""
