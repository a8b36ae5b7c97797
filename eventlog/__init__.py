"""The event log on PostgreSQL: mapper, recorder, group commit, migrations and replay."""
