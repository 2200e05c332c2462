"""From scores to ranked lists: top-k selection, list rules and reasons."""
