"""A real model is given the user's prompts."""
