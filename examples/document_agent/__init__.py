"""A document-processing agent as a web service, with a hutch session for each visitor."""
