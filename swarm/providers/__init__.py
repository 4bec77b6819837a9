"""Model APIs behind one interface, with their errors, prices and credentials."""
