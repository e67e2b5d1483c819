"""Work on frames, whatever language asks for it. All of it runs at once, on the host."""
