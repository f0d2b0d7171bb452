"""Small parts that every layer of the processor uses."""
