"""Aggregates, events and decisions. No I/O, no clock, no SQL."""
