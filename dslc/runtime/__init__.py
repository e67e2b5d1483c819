"""The session: recording, planning and executing matrix work."""
