"""In-memory events, and the point-in-time views of them that models receive."""
