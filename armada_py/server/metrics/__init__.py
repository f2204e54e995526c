"""What `/metrics` tells Prometheus. Only `families` imports its client library, and only a scrape imports that."""
