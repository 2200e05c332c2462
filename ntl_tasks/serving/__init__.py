"""From trained models to ranked lists, and from lists to a release."""
