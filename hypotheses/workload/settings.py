BATCH = 10
INDEXES = ["name"]
