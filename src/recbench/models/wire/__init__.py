"""What goes over HTTP. It is imported at the first call, so that other commands start without its libraries."""
