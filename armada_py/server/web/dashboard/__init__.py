"""The pages for browsers. Each asks the gate, as a call of the API does, and is rendered here on the server."""
