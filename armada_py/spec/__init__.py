"""What a job is: its forms in files and in Python, quantities, defaults and validation."""
