"""Reading the job folders that Harbor writes."""
