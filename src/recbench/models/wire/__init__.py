"""What goes over HTTP. Modules that need an HTTP library are imported at the first call, to keep start-up short."""
