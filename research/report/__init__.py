"""Results as people read them: tables and the HTML report."""
