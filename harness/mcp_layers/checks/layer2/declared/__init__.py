"""What the user has declared or saved holds."""
