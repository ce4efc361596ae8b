"""The least-squares disclosure attack and its variants (Oya, Troncoso and Pérez-González, 2014)."""
