"""What every flow runs on: opening a study, dispatching its runs, hosts, and the use of Prefect."""
