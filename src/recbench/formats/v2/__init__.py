"""What is needed to read and verify the second study format. Nothing here changes its behaviour."""
