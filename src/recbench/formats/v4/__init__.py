"""What is kept to read and verify a study of the fourth format."""
