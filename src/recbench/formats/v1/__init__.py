"""What is needed to read and verify the first formats. Nothing here changes its behaviour."""
