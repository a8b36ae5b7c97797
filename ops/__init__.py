"""Command line, settings, wiring and the private PostgreSQL cluster."""
