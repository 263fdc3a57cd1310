"""The demo: local servers, the service, a feed, and live verdicts."""
