"""Views built from events, and the queries over them."""
