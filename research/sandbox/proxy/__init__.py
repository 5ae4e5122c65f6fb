"""The proxy for a sandbox whose `network` is a list of hosts. It runs on the host and listens in the sandbox."""
