"""What is needed to read and verify the third study format. Nothing here changes its behaviour."""
