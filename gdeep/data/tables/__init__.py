"""Tables: from files to columns of cells, and from those to x and y. Imports pyarrow."""
