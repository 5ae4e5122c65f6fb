"""The commands that read stored results."""

import click

COMMANDS: tuple[click.Command, ...] = ()
