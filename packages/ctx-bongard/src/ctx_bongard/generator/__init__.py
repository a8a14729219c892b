"""Generated Bongard problems: turtle drawings in the manner of Bongard-LOGO, and scenes of simple objects."""
