"""Full-reference image quality."""
