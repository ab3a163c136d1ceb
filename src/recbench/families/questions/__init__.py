"""From the rows of a user's file to the records of `family=records`."""
