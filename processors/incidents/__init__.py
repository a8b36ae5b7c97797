"""Diagnoses incidents and mails the results, through one bounded queue."""
