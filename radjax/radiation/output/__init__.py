"""Maps and GeoJSON."""
