"""One run: a spec goes in, a sandbox opens and closes in a warden process, and a result comes out."""
