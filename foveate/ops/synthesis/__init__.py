"""New views from colour and depth (Gautier 2012, chapter 5)."""
