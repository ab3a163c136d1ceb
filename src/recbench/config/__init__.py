"""From a command line to a plan, through Hydra. No `DictConfig` leaves this package."""
