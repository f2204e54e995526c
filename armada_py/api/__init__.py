"""What servers and clients share: the calls of our own service, and the data folder through which they meet."""
