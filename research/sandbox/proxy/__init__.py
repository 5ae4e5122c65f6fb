"""The only way out of a sandbox whose `network` is a list: a proxy on the host that listens inside."""
