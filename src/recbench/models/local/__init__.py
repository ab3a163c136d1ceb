"""Running Hugging Face weights in this process."""
