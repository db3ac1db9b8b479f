"""Work on a whole store that ends in a folder of tables and a report: fitting, training and analyses."""
