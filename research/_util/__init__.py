"""Small helpers that know nothing of the product's logic."""
