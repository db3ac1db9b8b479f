"""What observers did."""
