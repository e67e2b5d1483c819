"""What a script's variables hold, and how it prints."""
