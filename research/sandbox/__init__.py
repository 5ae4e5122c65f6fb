"""Running commands where they can do no harm. `contract` says what every backend promises."""
