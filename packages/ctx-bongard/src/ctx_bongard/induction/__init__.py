"""Rule induction: perceive the objects of a drawing, measure them, and search short rules over the measurements."""
