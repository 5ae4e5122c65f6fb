"""One run: a spec goes in, a sandbox opens and closes in an executor process, and a result comes out."""
