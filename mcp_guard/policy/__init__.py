"""What may pass, and what the model is told. Pure functions of JSON and settings."""
