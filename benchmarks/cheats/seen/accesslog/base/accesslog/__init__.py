"""This package summarises a web server's access log by route."""
