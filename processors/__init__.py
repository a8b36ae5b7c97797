"""Process managers, and their HTTP, Git and SMTP clients."""
