"""Alerts, the incidents that they make, their diagnosis and their mail."""
